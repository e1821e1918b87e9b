// The client's C++ compiler.
#pragma once

#include "daemon/build/step.h"
#include "daemon/toolchain/compiler_inputs.h"

typedef struct {
    Strings command;        // the words of CXX, with the program's path resolved
    Strings installed_dirs; // the compiler's and the system's own headers
    Strings search_dirs;    // all that it searches unasked
    const char *identity;
    const char *proper;     // the same for every driver that runs the same compiler in the same way, as gcc and c++ do
    const char *added_flag; // one that CXX or a wrapper adds to search or include before the command line's; or NULL
    bool is_clang;
    bool is_itself; // no wrapper, so that the same flags always mean the same
} HostCompiler;

// Of the flags, those such as -march=native whose meaning depends on the machine count towards the identity.
bool find_host_compiler(Task *task, Strings flags, HostCompiler *out);

// The same for a command other than CXX, such as nvcc's host compiler.
bool find_named_compiler(Task *task, Strings words, Strings flags, HostCompiler *out);

// Where a flag says "native", adds what tells this machine's processor from that of another with its name.
void key_add_processor(Task *task, KeyBuilder *key, Strings flags);

// The folders that a run with -v lists as searched, and those that it would search if they were there.
Strings listed_search_dirs(Task *task, const char *output);

// The folders in CPATH and CPLUS_INCLUDE_PATH.
Strings environment_include_dirs(Task *task);
