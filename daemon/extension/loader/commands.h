// The commands that PyTorch's loader would run, and what they mean. nvcc is asked for that. Only where there is none,
// or it refuses, does kjit read its flags itself.
#pragma once

#include "daemon/extension/loader/extension.h"

// The words that PyTorch would start nvcc or hipcc with.
Strings device_compiler_words(Task *task, const Extension *extension);

// Those that name CC as nvcc's host compiler, if it is set.
Strings ccbin_flags(Task *task);

// Sets the project's macros, and the flags of sources that are not CUDA.
bool sort_cpp_flags(Task *task, Extension *extension);

// Sets all that the project has of its .cu files' command, and settles its architectures. An extension with no .cu
// file needn't ask nvcc.
bool sort_cuda_flags(Task *task, Extension *extension, bool asks_nvcc);
