// Many projects give -fopenmp to every file, and few files use it. The others can share the common precompiled headers.
#pragma once

#include "daemon/compile/headers/precompiled.h"
#include "daemon/syntax/token.h"

// Takes the flag from the header's if that makes it common, and changes nothing in this source over this excerpt.
// False when the system fails.
bool drop_unused_openmp(Task *task, Precompiled *header, const char *excerpt, Tokens source);
