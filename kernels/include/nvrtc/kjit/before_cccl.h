// Up to CUDA 12.5, CCCL reaches these headers by relative paths, past our wrappers that keep the macros as nvcc has
// them. Once they have been read here, their guards keep it from reading them again.
#pragma once

#ifdef KJIT_OLD_CCCL
#undef offsetof
#include <cuda/std/climits>
#include <cuda/std/cstddef>
#undef offsetof
#define offsetof KJIT_OFFSETOF
#include <cuda/std/cmath>
#endif
