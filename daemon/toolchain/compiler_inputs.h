// The record of what a compiler or linker read, and of where it looked in vain.
#pragma once

#include "daemon/build/step.h"

typedef struct {
    const char *depfile;
    Strings user_dirs; // searched for user headers, the source's own folder among them
    Strings installed_dirs;
    const char *generated_dir; // whose files are our own, and count through the key
    Bytes source;              // the main source, when it is not among the depfile's
    double started;
    const char *assembler_depfile; // or NULL
} CompilerRun;

// Returns a time for `started`, and waits until files written before it can be told from those written after.
double note_compiler_start(void);

// Adds the user's headers to the product's inputs, and the paths where a new file would shadow any header.
void record_compiler_inputs(Task *task, const CompilerRun *run, Product *product);

// Whether the text may have the assembler read a file, which the compiler's depfile doesn't list.
bool names_assembler_input(Bytes text);

// The prerequisites in a Makefile rule.
Strings parse_depfile(Arena *arena, const char *text);

// Whether a header is part of an installation whose identity is in every key: the compiler with its C library,
// PyTorch, Python or the core of CUDA. Other headers in their folders, such as cuDNN's, are tracked one by one.
bool counts_through_identity(const char *path, Strings installed_dirs);

// An installation's identity, joined with the contents of all such headers in its folders, so that an edit of one gives
// other keys. NULL when the request needs a thread.
const char *identity_with_headers(Task *task, const char *identity, Strings folders);

// The first of `names` that a file below one of the folders would answer to, or NULL. The rest are recorded as absent.
const char *find_shadowing_file(Task *task, Strings folders, Strings names, Product *product);

// Adds the files that a linker run with --verbose says it opened or tried. `own_dirs` are of our making or keyed.
void record_linker_inputs(Task *task, const char *log, Strings own_dirs, double started, Product *product);
