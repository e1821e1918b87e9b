// The command that PyTorch's loader would run for a .cu file, and what it means. nvcc is asked for that. Only where
// there is none, or it refuses, does kjit read the flags itself.
#pragma once

#include "daemon/compile/spec/extension.h"

// The words that PyTorch would start nvcc or hipcc with.
Strings device_compiler_words(Task *task, const Extension *extension);

// Those that name CC as nvcc's host compiler, if it is set.
Strings ccbin_flags(Task *task);

// All of the command but its source and output. `common` is the loader's macros and folders.
Strings device_compiler_command(Task *task, const Extension *extension, Strings common);

// Sets the extension's cu_flags, nvcc_flags, nvcc_passes and nvcc, and settles its architectures. An extension with no
// .cu file needn't ask nvcc.
bool sort_cuda_flags(Task *task, Extension *extension, bool asks_nvcc);

// Tells this nvcc or hipcc, with its stages' options, from any other. The user's macros and folders don't count.
void key_add_device_compiler(Task *task, const Extension *extension, KeyBuilder *key);
