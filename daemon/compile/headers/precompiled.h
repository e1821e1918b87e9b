// Precompiled headers for the fast routes.
#pragma once

#include "daemon/compile/headers/header_index.h"

#define REAL_BINDINGS_INCLUDE "#include <kjit/real_bindings.h>\n"

typedef struct {
    const Project *project;
    const HostFlags *flags;
    Route route;
    const char *text;
    const char *portable_text; // tells it from other texts, wherever PyTorch is installed
    bool is_common;            // most builds need it
    bool is_thin;              // else few of an extension's files are likely to want it
    bool instantiates;         // the templates that its code uses are instantiated in it, if the compiler can
} Precompiled;

Precompiled lean_core(Arena *arena, const Project *project, const HostFlags *flags, const Core *core,
                      const HeaderIndex *index);
Precompiled full_headers(Arena *arena, const Project *project, const HostFlags *flags, const char *preamble);

// pybind11's inline functions are most of the code of a file that binds a class. "#pragma interface" makes g++ leave
// out those of a header, except in the one file that has "#pragma implementation". These lines stand for such a pragma
// in each of pybind11's headers. Its namespace is hidden, so each library has its own copy either way.
const char *pybind11_pragmas(Arena *arena, const Project *project, bool is_implementation);

// Whether sources over this header need helpers/pybind11.cpp, which is that file.
bool leaves_out_pybind11(const Precompiled *header);

bool precompile(Task *task, const Precompiled *header);

// Adds the flags that include the header: precompiled, or as text while that is still to be made.
bool add_precompiled(Task *task, const Precompiled *header, const char *folder, Strings *command);
