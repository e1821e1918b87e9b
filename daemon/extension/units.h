#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/extension/loader/extension.h"

// Builds each source, ready for the link. The units have their results, but no longer their tokens.
bool build_units(Task *task, const Extension *extension, Units *units);
bool build_unit_alone(Task *task, Unit *unit);
