// Asks the compiler where a struct's members lie, by compiling the source once more with a probe for each.
#pragma once

#include "daemon/kernel/backend.h"

// Adds the probes to the source, in place of its `kernels`. Gives the names that they try.
Strings add_member_probes(Task *task, KernelSource *source, const char *type);

// Sets the type's "layouts" in the metadata of that compile.
void describe_members(Arena *arena, const char *type, Strings names, json_t *meta);
