// Whether an extension is built lazily. routes/device/deferral.c then decides for each of its files.
#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/extension/loader/extension.h"

// Never for a library that is shipped, or a program, as those must run without kjit.
bool wants_lazy(Task *task, const Extension *extension);

// A graph's node has its kernel inside a structure, where the lazy helper doesn't look.
bool builds_graph_nodes(Task *task, const Unit *unit);

bool has_deferred_kernels(const CacheEntry *entry);
