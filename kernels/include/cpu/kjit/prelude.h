// Comes before every source that is compiled for `cpu`: CUDA's device language, in plain C++.
#pragma once

#define __CUDACC__ 1
#define __CUDA_ARCH__ 750 // the last before cp.async and its kin, so guarded code takes its portable branch
#define __KJIT_CPU__ 1

// daemon/kernel/cpu/cpu_rewrite.c deals with these after preprocessing.
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__

#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(count)

#include <kjit/maths.h> // first, as it trims the C++ library's headers

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <kjit/atomics.h>
#include <kjit/intrinsics.h>
#include <kjit/threads.h>
#include <kjit/warp.h>
#ifdef KJIT_CHECKED
#include <kjit/checks.h>
#endif

// Launches run one after another.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

#define __forceinline__ inline
