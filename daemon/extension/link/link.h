#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/extension/loader/extension.h"

// Links the units' objects, with room for their device code, and then writes that in. An edit of a kernel links
// nothing.
bool link_library(Task *task, const Extension *extension, Units units, Product *product);

// Adds the client's variables that change what the linker writes.
void key_add_linker_variables(Task *task, KeyBuilder *key, const Extension *extension);

// An empty shared library, which stands in for PyTorch's while linking.
CacheEntry *empty_library(Task *task, const Project *project);
