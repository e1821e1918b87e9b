#pragma once

#include "daemon/extension/headers/header_use.h"
#include "daemon/extension/routes/unit.h"

// The `lean` route's host code. On a decline, the unit's reason or the task's failure says why.
Outcome compile_lean(Task *task, Unit *unit, const HeaderUse *use);
