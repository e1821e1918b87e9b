// The g++ plugin that puts template instantiations into precompiled headers (helpers/instantiator.cpp).
#pragma once

#include "daemon/toolchain/host_compiler.h"

#define INSTANTIATE_PRAGMA "#pragma kjit instantiate\n"

typedef struct {
    Bytes library;       // empty if there is a problem
    const char *problem; // why this compiler can't use it, or NULL
} Instantiator;

// Builds it with the compiler, and tries it on a small header. Fails only when the compiler can't be run.
bool try_instantiator(Task *task, const HostCompiler *compiler, Instantiator *out);

// The same, once for each compiler.
bool find_instantiator(Task *task, const HostCompiler *compiler, Instantiator *out);

// Writes it into the folder, and adds the flag that loads it, unless the command has that.
bool add_instantiator(Task *task, Bytes library, const char *folder, Strings *command);
