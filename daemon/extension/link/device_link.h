// nvcc's device link, which objects compiled with -rdc=true need before the host's.
#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/extension/loader/extension.h"

// Sets `out` to the object that holds the linked device code, or to NULL when none is needed.
bool link_device_code(Task *task, const Extension *extension, Units units, CacheEntry **out);
