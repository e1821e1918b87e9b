// Compiles a C++ source, or a .cu file's host half, on a fast route.
#pragma once

#include "daemon/compile/headers/precompiled.h"
#include "daemon/compile/routes/unit.h"

typedef struct {
    Tokens tokens;
    const Precompiled *precompiled; // or NULL
    const char *excerpt;            // or NULL
    bool has_torch;
} HostSource;

// Writes the excerpt into the folder, where the text finds it as "excerpt.h".
bool write_excerpt(Task *task, const char *folder, const char *excerpt);

// Sets the object and id of what the unit has built.
bool compile_host_object(Task *task, Unit *unit, const HostSource *source);
