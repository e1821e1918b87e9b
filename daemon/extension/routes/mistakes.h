// Guesses, from a fast plan's error, which plan to try next. Each function here judges the failure that the task has
// just had.
#pragma once

#include "daemon/extension/routes/unit.h"
#include "daemon/extension/split/device_half.h"
#include "daemon/toolchain/diagnostics.h"

Verdict judge_header_failure(Task *task, const Unit *unit); // in indexing PyTorch's headers
Verdict judge_host_failure(Task *task, const Unit *unit);   // of host code, or of nvcc on a whole file

Verdict judge_device_failure(Task *task, const Unit *unit, const DeviceHalf *half);

// The failure's first error, as a reason for a slower plan.
Reason reason_from_failure(Task *task, const Unit *unit);

// The names in the failure's log that may be PyTorch's types, and one that it says is unknown. Never empty.
Tokens types_named_in(Task *task, const Unit *unit);

// Its message is "" when the log has none.
Diagnostic first_error(Task *task, const Unit *unit);

// The name that a message says is unknown, without its namespaces.
const char *unknown_name(Arena *arena, const char *message);

// One of PyTorch's, in any namespace; or NULL.
const char *header_that_declares(Task *task, const Unit *unit, const char *name);
