// Takes a compiler's command apart, only as far as to tell its sources and outputs from its flags.
#pragma once

#include "daemon/compile/compilation.h"

typedef struct {
    LIST(Compilation) compilations;
    Strings link;     // for sources built straight to a program: the command, with their objects in their places
    bool has_threads; // nvcc then fails with a status of its own, and not with the stage's
} CompilerCommand;

// The objects for a link are put in `object_folder`.
bool read_compiler_command(Task *task, Strings words, const char *object_folder, CompilerCommand *out);
