// The `full` route's host code: the real headers and the real pybind11.
#pragma once

#include "daemon/compile/routes/unit.h"

Verdict compile_full(Task *task, Unit *unit);
