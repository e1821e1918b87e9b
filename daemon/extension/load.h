#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/extension/loader/extension.h"

// Builds each source, ready for the link.
bool build_units(Task *task, const Extension *extension, Units *units);
