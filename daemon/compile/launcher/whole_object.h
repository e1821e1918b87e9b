// Makes one object of all that a unit has built, which any linker can use beside any other such object.
#pragma once

#include "daemon/compile/routes/unit.h"

// `files` are those that the real compiler would read. Declines an object that needs a library which the real
// compiler's would not.
bool make_whole_object(Task *task, const Unit *unit, Strings files, Bytes *out);
