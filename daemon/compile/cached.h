// A whole compilation is one step, so a hit is one lookup and runs no program.
#pragma once

#include "daemon/compile/compilation.h"

// By the request's "lazy", or else by KJIT_LAZY.
bool wishes_for_lazy(const Task *task);

// A quicker way to an equivalent output, which is tried first. It is as compile_for_host, but never has a status.
typedef struct {
    Key key; // of kjit's own code and settings for it
    bool (*make)(Task *task, Compilation *compilation, Product *product);
} Shortcut;

// The shortcut's `make` may be NULL. Sets the compilation's outcome. NULL when the compiler failed, which gives the
// outcome a status, or it is declined.
CacheEntry *compile_cached(Task *task, Compilation *compilation, Shortcut shortcut);

// The text of the entry's depfile, as this compilation would have written it.
const char *depfile_of_entry(Task *task, const Compilation *compilation, const CacheEntry *entry);
