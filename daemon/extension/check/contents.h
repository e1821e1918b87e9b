// What two builds of one source can be compared by: its kernels' machine code, its variables' first values, and what
// its host code defines and calls.
#pragma once

#include "daemon/extension/routes/unit.h"

typedef struct {
    const char *name; // demangled, without what is private to one compiler's run
    size_t size;
    Bytes bytes; // empty for a variable that starts as zeros, or that holds addresses
} Symbol;

typedef struct {
    LIST(Symbol) list;
    Table places; // by name, plus one
} Symbols;

typedef struct {
    Symbols kernels, device_variables, host_definitions, host_calls, host_others;
} Contents;

// `target` is such as "sm_90". The unit's device code must not be compressed.
bool read_contents(Task *task, const Unit *unit, const char *target, Contents *out);

const Symbol *find_symbol(const Symbols *symbols, const char *name);
