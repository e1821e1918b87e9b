// Comes before a raw kernel that nvcc compiles, with the names that kernels get unasked from the other compilers.
#pragma once

#include <cassert>
#include <cfloat>
#include <climits>
#include <cstdint>
#include <cstdio>

#include <kjit/signature.h>
#include <kjit/unasked.h>

namespace kjit {
template <class... _T> constexpr auto address(void (*kernel)(_T...)) { return kernel; }

// Only its mangled name is wanted.
template <class Signature> __device__ char probe;
} // namespace kjit
