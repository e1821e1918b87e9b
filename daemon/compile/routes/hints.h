#pragma once

#include "daemon/compile/routes/unit.h"

// Adds a line about a well-known cause to the task's failure, if it has one.
void add_hint(Task *task, const Unit *unit);
