// The objects that hold real pybind11, dispatcher and autograd code for lean sources
// (kernels/include/extension/helpers).
#pragma once

#include "daemon/compile/routes/unit.h"

CacheEntry *build_helper(Task *task, const Project *project, Helper helper);

static inline bool is_pybind11s(Helper helper) { return helper == HELPER_PYBIND11 || helper == HELPER_PYBIND11_NDEBUG; }
