// A .cu file that can't be split, on the `lean` route: nvcc compiles all of it, over the excerpt.
#pragma once

#include "daemon/extension/routes/unit.h"

Verdict compile_whole(Task *task, Unit *unit);
