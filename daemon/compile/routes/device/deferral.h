// Leaves a file's kernels for their first use, once a device compiler's front end has accepted every instance.
#pragma once

#include "daemon/compile/routes/device/device_build.h"

enum { FEWEST_DEFERRED = 2 }; // instances; one alone would be read twice for nothing

// Sets the build's recipe. On false the kernels are compiled now, which also finds what to report of a mistake.
bool defer_kernels(Task *task, DeviceBuild *build);
