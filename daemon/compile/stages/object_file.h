// Small changes to a relocatable object, which spare a run of the host compiler. Each returns a copy, or nothing if the
// object is not as expected.
#pragma once

#include "daemon/support/text.h"

// The section must have contents, and no relocations.
Bytes with_section(Arena *arena, Bytes object, const char *name, Bytes contents);

// Puts the prefix before each of the names that the object uses and doesn't define. Spaces separate them.
Bytes with_renamed_calls(Arena *arena, Bytes object, const char *names, const char *prefix);
