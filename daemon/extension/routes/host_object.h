// Compiles a C++ source, or a .cu file's host half, on a fast route.
#pragma once

#include "daemon/extension/headers/precompiled.h"
#include "daemon/extension/routes/unit.h"

typedef struct {
    Tokens tokens;
    const Precompiled *precompiled; // or NULL
    const char *excerpt;            // or NULL
    bool has_torch;
} HostSource;

// Sets the unit's object and id.
bool compile_host_object(Task *task, Unit *unit, const HostSource *source);
