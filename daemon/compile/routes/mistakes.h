// Guesses, from a fast plan's error, which plan to try next. Each function here judges the failure that the task has
// just had.
#pragma once

#include "daemon/compile/routes/evidence.h"
#include "daemon/compile/split/device_half.h"

Verdict judge_header_failure(Task *task, const Unit *unit); // in indexing PyTorch's headers
Verdict judge_host_failure(Task *task, const Unit *unit);   // of host code, or of nvcc on a whole file

Verdict judge_device_failure(Task *task, const Unit *unit, const DeviceHalf *half);

// The names in the failure's log that may be PyTorch's types, and one that it says is unknown. Never empty.
Tokens types_named_in(Task *task, const Unit *unit);
