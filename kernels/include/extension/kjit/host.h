// Comes first in a .cu file's host half: what nvcc includes unasked, and what CUDA's headers keep for nvcc alone.
#pragma once
#pragma GCC system_header

#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <assert.h>
#include <new>
#include <stddef.h>
#include <stdio.h>
#include <utility>

#include <kjit/layout.h>
#include <kjit/traps.h>

namespace cooperative_groups {}
namespace cub {}
namespace nvcuda::wmma {}

#define KJIT_EXTREMES(Result, Left, Right)                                                                             \
    static inline Result min(Left left, Right right) { return (Result)left < (Result)right ? left : right; }           \
    static inline Result max(Left left, Right right) { return (Result)left > (Result)right ? left : right; }
#define KJIT_INTEGER_EXTREMES(Type)                                                                                    \
    KJIT_EXTREMES(Type, Type, Type)                                                                                    \
    KJIT_EXTREMES(unsigned Type, unsigned Type, unsigned Type)                                                         \
    KJIT_EXTREMES(unsigned Type, Type, unsigned Type)                                                                  \
    KJIT_EXTREMES(unsigned Type, unsigned Type, Type)
#define KJIT_REAL_EXTREMES(Result, Left, Right)                                                                        \
    static inline Result min(Left left, Right right) { return fmin((Result)left, (Result)right); }                     \
    static inline Result max(Left left, Right right) { return fmax((Result)left, (Result)right); }
KJIT_INTEGER_EXTREMES(int)
KJIT_INTEGER_EXTREMES(long)
KJIT_INTEGER_EXTREMES(long long)
KJIT_REAL_EXTREMES(float, float, float)
KJIT_REAL_EXTREMES(double, double, double)
KJIT_REAL_EXTREMES(double, float, double)
KJIT_REAL_EXTREMES(double, double, float)

#if !__GLIBC_PREREQ(2, 42) // which has its own
static inline double rsqrt(double value) { return 1 / sqrt(value); }
static inline float rsqrtf(float value) { return 1 / sqrt((double)value); }
#endif
static inline float rsqrt(float value) { return rsqrtf(value); }

// nvcc's overloads for float, of those functions that the C library has and <cmath> leaves alone.
static inline float exp10(float value) { return exp10f(value); }
static inline void sincos(float angle, float *sine, float *cosine) { sincosf(angle, sine, cosine); }
static inline float j0(float value) { return j0f(value); }
static inline float j1(float value) { return j1f(value); }
static inline float jn(int order, float value) { return jnf(order, value); }
static inline float y0(float value) { return y0f(value); }
static inline float y1(float value) { return y1f(value); }
static inline float yn(int order, float value) { return ynf(order, value); }
#if __GLIBC_PREREQ(2, 41)
static inline float sinpi(float value) { return sinpif(value); }
static inline float cospi(float value) { return cospif(value); }
#endif

// Each takes a variable, or a kernel, where the runtime's own takes an untyped address.
template <class Symbol> static cudaError_t cudaMemcpyToSymbol(const Symbol &symbol, const void *from, size_t bytes,
                                                              size_t skipped = 0,
                                                              cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return ::cudaMemcpyToSymbol((const void *)&symbol, from, bytes, skipped, kind);
}
template <class Symbol>
static cudaError_t cudaMemcpyToSymbolAsync(const Symbol &symbol, const void *from, size_t bytes, size_t skipped = 0,
                                           cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t queue = 0) {
    return ::cudaMemcpyToSymbolAsync((const void *)&symbol, from, bytes, skipped, kind, queue);
}
template <class Symbol> static cudaError_t cudaMemcpyFromSymbol(void *into, const Symbol &symbol, size_t bytes,
                                                                size_t skipped = 0,
                                                                cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return ::cudaMemcpyFromSymbol(into, (const void *)&symbol, bytes, skipped, kind);
}
template <class Symbol>
static cudaError_t cudaMemcpyFromSymbolAsync(void *into, const Symbol &symbol, size_t bytes, size_t skipped = 0,
                                             cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t queue = 0) {
    return ::cudaMemcpyFromSymbolAsync(into, (const void *)&symbol, bytes, skipped, kind, queue);
}
template <class Symbol> static cudaError_t cudaGetSymbolAddress(void **address, const Symbol &symbol) {
    return ::cudaGetSymbolAddress(address, (const void *)&symbol);
}
template <class Symbol> static cudaError_t cudaGetSymbolSize(size_t *bytes, const Symbol &symbol) {
    return ::cudaGetSymbolSize(bytes, (const void *)&symbol);
}
template <class Kernel> static cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute which, int setting) {
    return ::cudaFuncSetAttribute((const void *)kernel, which, setting);
}
template <class Kernel> static cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel *kernel) {
    return ::cudaFuncGetAttributes(attributes, (const void *)kernel);
}
template <class Kernel> static cudaError_t cudaFuncSetCacheConfig(Kernel *kernel, cudaFuncCache preference) {
    return ::cudaFuncSetCacheConfig((const void *)kernel, preference);
}
