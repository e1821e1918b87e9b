// NVRTC has the maths functions for float and double. This adds std::, and C++'s rule that arguments of integer or
// mixed types count as double.
#pragma once

namespace kjit {
template <bool> struct DoubleIf {};
template <> struct DoubleIf<true> { typedef double type; };
template <class _T> using IfInteger = typename DoubleIf<!__is_class(_T) && sizeof(_T() % 1)>::type;
template <class _T> using IfNumber = typename DoubleIf<!__is_class(_T) && sizeof(_T() * 1.0)>::type;
} // namespace kjit

// NVRTC's pow(float, int) is a float and multiplies, where nvcc's works in double. Only a new name can hide it.
inline __device__ float kjit_pow(float x, float y) { return powf(x, y); }
inline __device__ double kjit_pow(double x, double y) { return pow(x, y); }
#define pow kjit_pow

// NVRTC's tests give an int, which for the sign of a double is not even 1. nvcc's give a bool.
#define KJIT_TEST(name)                                                                                                \
    inline __device__ bool kjit_std_##name(float x) { return name(x); }                                                \
    inline __device__ bool kjit_std_##name(double x) { return name(x); }                                               \
    template <class _T, class = kjit::IfInteger<_T>> __device__ bool kjit_std_##name(_T x) { return name((double)x); } \
    namespace std {                                                                                                    \
    using ::kjit_std_##name;                                                                                           \
    }
KJIT_TEST(isfinite)
KJIT_TEST(isinf)
KJIT_TEST(isnan)
KJIT_TEST(signbit)
#undef KJIT_TEST
#define isfinite kjit_std_isfinite
#define isinf kjit_std_isinf
#define isnan kjit_std_isnan
#define signbit kjit_std_signbit

#define KJIT_EXPORT(name)                                                                                              \
    namespace std {                                                                                                    \
    using ::name;                                                                                                      \
    using ::name##f;                                                                                                   \
    }
#define KJIT_UNARY(name)                                                                                               \
    template <class _T, class = kjit::IfInteger<_T>> __device__ decltype(name(0.0)) name(_T x) {                       \
        return name((double)x);                                                                                        \
    }                                                                                                                  \
    KJIT_EXPORT(name)
#define KJIT_MIXED(name)                                                                                               \
    template <class _T, class _U, class = kjit::IfNumber<_T>> __device__ kjit::IfNumber<_U> name(_T x, _U y) {         \
        return name((double)x, (double)y);                                                                             \
    }
#define KJIT_BINARY(name) KJIT_MIXED(name) KJIT_EXPORT(name)
#define KJIT_SCALING(name, Second)                                                                                     \
    template <class _T> __device__ kjit::IfInteger<_T> name(_T x, Second y) { return name((double)x, y); }             \
    KJIT_EXPORT(name)
#define KJIT_TEST(name)

#include <kjit/maths_functions.h>
KJIT_MIXED(kjit_pow)

template <class _T, class _U, class _V, class = kjit::IfNumber<_T>, class = kjit::IfNumber<_U>>
__device__ kjit::IfNumber<_V> fma(_T x, _U y, _V z) {
    return fma((double)x, (double)y, (double)z);
}
KJIT_EXPORT(fma)

namespace std {
using ::abs;
using ::kjit_pow;
using ::labs;
using ::llabs;
using ::powf;
} // namespace std

#undef KJIT_EXPORT
#undef KJIT_UNARY
#undef KJIT_MIXED
#undef KJIT_BINARY
#undef KJIT_SCALING
#undef KJIT_TEST
