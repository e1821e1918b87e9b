// The objects that hold real pybind11, dispatcher and autograd code for lean sources
// (kernels/include/extension/helpers).
#pragma once

#include "daemon/compile/routes/unit.h"

CacheEntry *build_helper(Task *task, const Project *project, Helper helper);
