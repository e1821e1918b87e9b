// An extension's kernels, from what its entries keep of them (routes/device/kept_code.h).
#pragma once

#include "daemon/compile/routes/unit.h"

// Names the entries that hold the units' device code, and nvcc's ptxas. The caller owns it.
json_t *locate_device_code(Task *task, const Project *project, Units units);

// Whether the cache still has all that it names.
bool has_device_code(Task *task, const json_t *located);

// Each has "name", "symbol", "target", "resources" and the "place" that show_kernel_code takes. NULL is a failure.
json_t *list_kernels(Task *task, const json_t *located);
