// Some kernels' part of a module's PTX: the kernels, and all that they name.
#pragma once

#include "daemon/support/text.h"

typedef struct PtxModule PtxModule;

// It points into the text, which a NUL must follow.
const PtxModule *read_ptx_module(Arena *arena, Bytes ptx);

// Empty unless the kernels and variables are there, and mean the same in a module of their own. They don't if they
// reach a variable that other code may use, take a function's address, or call through one.
Bytes slice_of(Arena *arena, const PtxModule *module, Strings symbols);

// The variables that the module defines, and those with its kernels.
Strings variables_of_module(Arena *arena, const PtxModule *module);
Strings symbols_of_module(Arena *arena, const PtxModule *module);
