// The client's C++ compiler, and the record of what it read.
#pragma once

#include "daemon/build/step.h"

typedef struct {
    Strings command;        // CXX, split at spaces, with the program's path resolved
    Strings installed_dirs; // the compiler's and the system's own headers
    Strings search_dirs;    // all that it searches unasked
    const char *identity;
    bool is_clang;
} HostCompiler;

// Of the flags, those such as -march=native whose meaning depends on the machine count towards the identity.
bool find_host_compiler(Task *task, Strings flags, HostCompiler *out);

// The folders in CPATH and CPLUS_INCLUDE_PATH.
Strings environment_include_dirs(Task *task);

typedef struct {
    const char *depfile;
    Strings user_dirs; // searched for user headers, the source's own folder among them
    Strings installed_dirs;
    const char *generated_dir; // whose files are our own, and count through the key
    Bytes source;              // the main source, when it is not among the depfile's
    double started;
} CompilerRun;

// Returns a time for `started`, and waits until files written before it can be told from those written after.
double note_compiler_start(void);

// Adds the user's headers to the product's inputs, and the paths where a new file would shadow any header.
void record_compiler_inputs(Task *task, const CompilerRun *run, Product *product);

// The prerequisites in a Makefile rule.
Strings parse_depfile(Arena *arena, const char *text);
