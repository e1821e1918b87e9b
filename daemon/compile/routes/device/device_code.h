// Compiles both halves of a .cu file, and shows that they belong together.
#pragma once

#include "daemon/compile/routes/unit.h"

// `compile_host` makes the unit's object. This adds its images.
Verdict compile_halves(Task *task, Unit *unit, Verdict (*compile_host)(Task *, Unit *));
