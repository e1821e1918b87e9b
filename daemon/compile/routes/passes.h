// Preprocesses a source's own files for the fast routes.
#pragma once

#include "daemon/compile/routes/unit.h"

// nvcc's pass for one architecture, or with none the host's. The files that are read go into the unit's inputs.
Verdict preprocess_unit(Task *task, Unit *unit, const Architecture *architecture, Pass *out);

// Sets the unit's host half, by its plan.
Verdict make_host_half(Task *task, Unit *unit);

// Asks about the macros that most sources need known, so that no build waits for them.
bool prepare_common_macros(Task *task, const Project *project, bool for_cuda);

// The host half, as the unit's plan has it, of any of nvcc's passes.
Reason host_half_of(Arena *arena, const Unit *unit, Tokens pass, HostHalf *out);
