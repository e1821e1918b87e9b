// Precompiled headers for the fast routes.
#pragma once

#include "daemon/compile/headers/header_index.h"

#define NDEBUG_MACRO "#define NDEBUG 1\n"
#define AUTOGRAD_SAMPLE_INCLUDE "#include <kjit/autograd_sample.h>\n"
#define REAL_BINDINGS_INCLUDE "#include <kjit/real_bindings.h>\n"

typedef struct {
    const Project *project;
    const HostFlags *flags;
    Route route;
    const char *text;
    const char *layer; // follows the text, or is NULL. Until both are precompiled, a header for the text alone serves
    const char *portable_text; // tells it from other texts, wherever PyTorch is installed
    Core core;                 // of the lean route's
    bool instantiates;         // the templates that its code uses are instantiated in it, if the compiler can
} Precompiled;

Precompiled lean_core(Arena *arena, const Project *project, const HostFlags *flags, const Core *core,
                      const HeaderIndex *index);
Precompiled full_headers(Arena *arena, const Project *project, const HostFlags *flags, const char *preamble);

// Whether most builds need it, so that `kjit warm` makes it.
bool is_common(const Precompiled *header);

// False for a layer that is always read as text.
bool can_precompile(Arena *arena, const Precompiled *header);
bool precompile(Task *task, const Precompiled *header);

// Adds the flags that include the header: precompiled, or as text while that is still to be made.
bool add_precompiled(Task *task, const Precompiled *header, const char *folder, Strings *command);
