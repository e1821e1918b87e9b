// nvcc compiles an object on the `lean` route: of a whole .cu file, or of its host half, as the unit's plan says.
#pragma once

#include "daemon/compile/routes/unit.h"

Verdict compile_nvcc_object(Task *task, Unit *unit);
