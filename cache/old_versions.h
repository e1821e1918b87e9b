// The old versions of extensions, in their build folders. A library is NAME_HASH.so, and NAME.so links to the latest
// (a program has no suffix). The latest is the user's own, as PyTorch's one file is. The others count against the
// cache's size limit, so the cache keeps a link to each NAME.so that has any.
#pragma once

#include "cache/cache.h"

enum { VERSION_DIGITS = 16 };

// Call it, with the path of any version, whenever an extension has gained an old one.
void cache_note_old_versions(Cache *cache, const char *path);

// Whether the path has the form of a version, and its plain name doesn't lead to it.
bool is_old_version(const char *path);

// Forgets each name that has none left.
void visit_old_versions(const char *cache_folder, void (*visit)(const char *path, void *context), void *context);
