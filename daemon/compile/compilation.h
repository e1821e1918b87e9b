// One source, compiled as a compiler's own command line asks. The folder and the variables are the request's.
//
// A Compilation gives the real compiler's file and messages, or it is declined: a function that returns false while
// the outcome has no status has put the reason in the task's failure, and the client then runs the compiler itself.
#pragma once

#include "daemon/toolchain/host_compiler.h"
#include "daemon/toolchain/nvcc/stages.h"

typedef struct {
    const char *path;   // NULL when none is asked for
    const char *target; // as the file spells it
    bool omits_system_headers, has_phony_targets;
} Depfile;

// What the compiler said, and how it ended.
typedef struct {
    Text out, errors;
    int status;
} Outcome;

typedef struct {
    // From the command line.
    const char *program;
    bool is_nvcc;
    Strings flags; // with -c or its like, and without the source, the output and those of the depfile
    const char *source, *output;
    const char *name; // for people, where the source is a text of kjit's; else NULL
    Depfile depfile;
    bool has_hidden_flags; // in a file, or behind a $, so that only nvcc can say what they are
    bool is_lazy;          // kernels may be left for their first use
    bool raises;           // a failure there is a C++ exception, as PyTorch's callers expect
    size_t most_shards;    // see lazy/sharded_object.h; 0 keeps the device code one module

    // From find_compilers.
    HostCompiler host;
    NvccStages toolkit;     // what nvcc runs for any file
    Strings installed_dirs; // whose headers count through the identity
    const char *identity;

    Strings roots;     // see roots.h
    NvccStages stages; // for this very file, once they are needed
    Outcome outcome;
    const json_t *meta; // of its entry
} Compilation;

static inline const char *compilation_name(const Compilation *compilation) {
    return base_name(compilation->name ? compilation->name : compilation->source);
}

#define decline(task, ...) task_fail(task, KJIT_ERROR_REQUEST, __VA_ARGS__)
