// Sums up how a compiler lays types out, for comparing the two halves.
#pragma once

namespace kjit {

template <unsigned long... Numbers> struct Digest { static constexpr unsigned long value = 1; };
template <unsigned long First, unsigned long... Rest> struct Digest<First, Rest...> {
    static constexpr unsigned long value = Digest<Rest...>::value * 0x100000001b3UL + First;
};

// Of what a pointer leads to, where that has a size.
template <class Type, class = char> struct Target : Digest<> {};
template <class Type> struct Target<Type *, decltype((void)sizeof(Type[1]), char())>
    : Digest<sizeof(Type), alignof(Type)> {};
template <class Type> struct Target<Type *const> : Target<Type *> {};
template <class Type> struct Target<Type *__restrict__> : Target<Type *> {};

template <class... Types> struct Layout : Digest<sizeof(Types)..., alignof(Types)..., Target<Types>::value...> {};

template <class Signature> struct LayoutOf;
template <class... Parameters> struct LayoutOf<void (*)(Parameters...)> : Layout<Parameters...> {};

// The daemon reads a number back from the mangled name of one of these.
#if defined(__CUDACC_RTC__)
template <unsigned long Number> __global__ void fact();
#elif defined(__CUDACC__)
template <unsigned long Number> __device__ char fact;
#endif

} // namespace kjit
