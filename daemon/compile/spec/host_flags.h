#pragma once

#include "daemon/compile/spec/project.h"

// In a list of flags, "-I" or "-isystem" and this stand for the folders that PyTorch's loader names. They are left out
// of what compilers are asked, so that one answer serves every extension.
#define LOADERS_FOLDERS "/kjit-loader"

// For a compiler that is run as `compiler`, with no words meaning c++.
bool sort_host_flags(Task *task, const Project *project, Strings compiler, Strings given, HostFlags *out);

// What the flags come to, beyond their own text and the roots: a script, a file or a variable may have added to them.
void key_add_sorted_flags(KeyBuilder *key, const HostFlags *flags);

// Whether a flag of the dialect leaves the preprocessor's output and all layouts as they are.
bool is_only_for_code(const char *flag);

// Those of the dialect's flags that may change what the preprocessor makes of a header.
Strings preprocessing_flags(Arena *arena, const HostFlags *flags);

// The compiler with the flags that decide what installed headers mean, and with their folders.
Strings header_command(Task *task, const Project *project, const HostCompiler *compiler, Strings dialect);

// All that tells that command's results from another's, wherever the headers are installed.
void key_add_headers(KeyBuilder *key, const Project *project, const HostCompiler *compiler, Strings dialect);
