// What nvcc's passes over an extension's .cu files would define.
#pragma once

#include "daemon/extension/spec/extension.h"

// The words that PyTorch would start nvcc or hipcc with.
Strings device_compiler_words(Task *task, const Extension *extension);

// Sets the extension's nvcc and nvcc_passes, and each architecture's macros. A cache hit has no need of these.
bool study_nvcc(Task *task, Extension *extension);

// nvcc with the flags that bear on device code, for one target or with none for all. It has no macros of the user's.
Strings nvcc_command(Task *task, const Extension *extension, const char *target);

// For all of the extension's architectures.
Strings gencode_flags(Arena *arena, const Extension *extension);
