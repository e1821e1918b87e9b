// Whether an error on a fast plan can be reported as it stands, with no wait for PyTorch's own command.
#pragma once

#include "daemon/compile/routes/evidence.h"
#include "daemon/compile/split/device_half.h"

// `device` is the half that the run had, or NULL for host code. The error must be one that mistakes.c can't explain.
bool is_users_for_certain(const Evidence *e, const DeviceHalf *device);

// Whether the error is of an unknown name that nvcc may have, by itself or from a header that a half lacks.
bool may_nvcc_know_name(const Evidence *e);

// Whether an installed macro among the tokens may open or close a bracket that the source's own text doesn't show.
bool may_hide_bracket(Arena *arena, const Pass *pass);
