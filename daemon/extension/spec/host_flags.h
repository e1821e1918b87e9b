#pragma once

#include "daemon/extension/spec/extension.h"

// The macros that PyTorch's loader gives every compiler.
Strings loader_macros(Arena *arena, const Extension *extension);

// Sorts the flags of C++ sources, and of CUDA sources if there are any.
bool sort_flags(Task *task, Extension *extension);

// The compiler with the flags that decide what installed headers mean, and with their folders.
Strings header_command(Task *task, const Extension *extension, const HostCompiler *compiler, Strings dialect);

// All that tells that command's results from another's, wherever the headers are installed.
void key_add_headers(KeyBuilder *key, const Extension *extension, const HostCompiler *compiler, Strings dialect);
