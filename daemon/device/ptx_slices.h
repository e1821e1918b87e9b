// One kernel's part of a module's PTX: the kernel, and all that it names.
#pragma once

#include "daemon/support/text.h"

typedef struct PtxModule PtxModule;

// It points into the text, which a NUL must follow.
const PtxModule *read_ptx_module(Arena *arena, Bytes ptx);

// Empty unless the kernel is there and means the same in a module of its own. It doesn't if it reaches a variable that
// other code may use, takes a function's address, or calls through one.
Bytes slice_of_kernel(Arena *arena, const PtxModule *module, const char *kernel);

// The variables that the module defines, and those with its kernels.
Strings variables_of_module(Arena *arena, const PtxModule *module);
Strings symbols_of_module(Arena *arena, const PtxModule *module);
