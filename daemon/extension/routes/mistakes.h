// Tells the user's own mistakes, which are reported at once, from what a fast route lacks.
#pragma once

#include "daemon/extension/routes/unit.h"
#include "daemon/extension/split/parts.h"

// What the compiler was given.
typedef struct {
    const Table *dropped_names;
    bool drops_headers, is_device;
    Parts device_code;
} Attempt;

// Whether every route would fail as the task just did. When in doubt, no.
bool is_plain_mistake(Task *task, const Unit *unit, const Attempt *attempt);

// Whether `full` might compile the host code that `lean` just failed on.
bool real_headers_may_help(Task *task, const Unit *unit);

// Adds a line about a well-known cause to the task's failure, if it has one.
void add_hint(Task *task, const Unit *unit);
