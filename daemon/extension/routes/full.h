#pragma once

#include "daemon/extension/headers/header_use.h"
#include "daemon/extension/routes/unit.h"

// The `full` route's host code: the real headers and the real pybind11.
Outcome compile_full(Task *task, Unit *unit, const HeaderUse *use);
