// A .cu file as the host compiler can take it: kernels become launch stubs, and device code goes.
#pragma once

#include "daemon/extension/split/parts.h"

typedef struct {
    Tokens tokens;
    Table names, dropped_names;
    Strings variables; // the device variables that host code names, with their namespaces
    Strings kernels;   // the names of its definitions, in order
    bool needs_stubs, drops_headers;
} HostHalf;

Reason split_host_half(Arena *arena, Items items, bool is_debugged, HostHalf *out);
