// The parts of CUDA's device language that hiprtc lacks, or has only for masks of 64 bits.
#pragma once

#ifdef KJIT_CUDA_SPELLED
#define __CUDACC__ 1
#define __CUDA_ARCH__ 750 // as on cpu: guarded code takes its portable branch
#endif

// A wavefront of 64 then acts as two warps.
#ifdef KJIT_WARPS_OF_32
#define warpSize 32
#endif

namespace kjit {

#ifdef KJIT_WARPS_OF_32
typedef unsigned Lanes;
__device__ inline Lanes of_own_warp(unsigned long long lanes) { return (Lanes)(lanes >> (__lane_id() & 32)); }
#else
typedef unsigned long long Lanes;
__device__ inline Lanes of_own_warp(unsigned long long lanes) { return lanes; }
#endif

// A wavefront's lanes move together, so a mask only says whose votes count.
#define KJIT_SHUFFLE(name)                                                                                             \
    template <class _T> __device__ auto name(Lanes, _T value, int lane, int width = warpSize) {                        \
        return __##name(value, lane, width);                                                                           \
    }
KJIT_SHUFFLE(shfl)
KJIT_SHUFFLE(shfl_up)
KJIT_SHUFFLE(shfl_down)
KJIT_SHUFFLE(shfl_xor)
#undef KJIT_SHUFFLE

__device__ inline Lanes ballot(Lanes mask, int predicate) { return of_own_warp(__ballot(predicate)) & mask; }
__device__ inline int any(Lanes mask, int predicate) { return ballot(mask, predicate) != 0; }
__device__ inline int all(Lanes mask, int predicate) { return !any(mask, !predicate); }

template <class _T> __device__ Lanes match_any(Lanes mask, _T value) { return of_own_warp(__match_any(value)) & mask; }

__device__ inline void sync_warp(Lanes = 0) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class _T> __device__ _T load(const _T *address) { return *address; }
template <class _T, class _U> __device__ void store(_T *address, _U value) { *address = value; }

template <class Byte> __device__ unsigned dot_of_bytes(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (Byte)(a >> shift) * (Byte)(b >> shift);
    return sum;
}

} // namespace kjit

__device__ inline int __dp4a(int a, int b, int sum) { return kjit::dot_of_bytes<signed char>(a, b, sum); }
__device__ inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    return kjit::dot_of_bytes<unsigned char>(a, b, sum);
}
__device__ inline int __dp4a(char4 a, char4 b, int sum) {
    return __dp4a(__builtin_bit_cast(int, a), __builtin_bit_cast(int, b), sum);
}
__device__ inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) {
    return __dp4a(__builtin_bit_cast(unsigned, a), __builtin_bit_cast(unsigned, b), sum);
}

// Launches run one after another.
__device__ inline void cudaGridDependencySynchronize() {}
__device__ inline void cudaTriggerProgrammaticLaunchCompletion() {}

// A template, so that a release that has its own is preferred.
template <class = void> __device__ __half atomicAdd(__half *address, __half value) {
    unsigned *word = (unsigned *)((size_t)address & ~(size_t)3), shift = 8 * ((size_t)address & 2);
    for (unsigned seen = *word, expected;;) {
        __half old = __ushort_as_half((unsigned short)(seen >> shift));
        unsigned changed = (seen & ~(0xffffU << shift)) | (unsigned)__half_as_ushort(old + value) << shift;
        expected = seen;
        if ((seen = atomicCAS(word, expected, changed)) == expected) return old;
    }
}

#define __shfl_sync ::kjit::shfl
#define __shfl_up_sync ::kjit::shfl_up
#define __shfl_down_sync ::kjit::shfl_down
#define __shfl_xor_sync ::kjit::shfl_xor
#define __ballot_sync ::kjit::ballot
#define __any_sync ::kjit::any
#define __all_sync ::kjit::all
#define __match_any_sync ::kjit::match_any
#define __activemask() ::kjit::of_own_warp(__ballot(1))
#define __syncwarp ::kjit::sync_warp
#define __ldca ::kjit::load
#define __ldcg ::kjit::load
#define __ldcs ::kjit::load
#define __stcg ::kjit::store
#define __stcs ::kjit::store
#define __trap __builtin_trap
#undef __grid_constant__
#define __grid_constant__
