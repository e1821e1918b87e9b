#pragma once

#include "daemon/extension/routes/unit.h"

// Builds each source, ready for the link.
bool build_units(Task *task, const Extension *extension, Units *units);
