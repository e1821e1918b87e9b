// TORCH_CHECK hints that its condition holds, except under nvcc. A host half has g++, so `kjit check` gives the hint to
// nvcc's host code too. It changes the machine code, and not the meaning.
#include_next <torch/headeronly/util/Exception.h>

#ifndef __CUDA_ARCH__
#undef C10_UNLIKELY_OR_CONST
#define C10_UNLIKELY_OR_CONST(e) C10_UNLIKELY(e)
#endif
