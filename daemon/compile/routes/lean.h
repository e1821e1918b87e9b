// The `lean` route: a source with its includes of PyTorch's headers replaced by a core and an excerpt.
#pragma once

#include "daemon/compile/headers/header_use.h"
#include "daemon/compile/headers/precompiled.h"
#include "daemon/compile/routes/unit.h"

typedef struct {
    Precompiled core;
    const char *excerpt;
} LeanHeaders;

// For the unit's plan. `code` is all the tokens that will be compiled with them. Sets the helpers that the unit needs.
Verdict choose_lean_headers(Task *task, Unit *unit, Tokens code, LeanHeaders *out);

// The tokens without those includes. False when that might change what they mean.
bool without_torch_includes(Arena *arena, const Unit *unit, Tokens tokens, Tokens *out);

// The host half, or a C++ source.
Verdict compile_lean(Task *task, Unit *unit);
