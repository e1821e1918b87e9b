// Comes before every source that NVRTC compiles, so every line here is paid for by every kernel.
//
// The headers of this folder stand in for the host's. Each gives the result that nvcc gives, or fails to compile.
#pragma once

#include <kjit/constants.h>
#include <kjit/gnu_names.h>
#ifndef KJIT_WITHOUT_MATHS
#include <kjit/maths.h>
#endif
#ifndef KJIT_OWN_INTEGER_TYPES
#include <kjit/integers.h>

// Up to CUDA 12.5, CCCL reaches its own integer types by a relative path, past our <cuda/std/cstdint>.
#if __has_include(<cuda/std/detail/libcxx/include/cstdint>)
#define _LIBCUDACXX___CUDA_CSTDINT_PRELUDE_H
#define KJIT_OLD_CCCL
#include <stdint.h>
#endif
#endif

// GCC's has the size of a pointer, and is deduced as a long.
#undef NULL
#define NULL 0L

#define KJIT_OFFSETOF(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
#define offsetof KJIT_OFFSETOF

namespace std {
using ::free;
using ::malloc;
using ::memcpy;
using ::memset;
using ::printf;
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
} // namespace std

// Templates, so that the runtime header's own are preferred where a source includes it.
#if __CUDA_ARCH__ >= 900
template <class = void> __device__ void cudaGridDependencySynchronize() {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}
template <class = void> __device__ void cudaTriggerProgrammaticLaunchCompletion() {
    asm volatile("griddepcontrol.launch_dependents;");
}
#endif

#include <kjit/probes.h>
