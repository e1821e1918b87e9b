// What a lazy library carries of the request that built it, so that a first use finds the same compilers: which
// PyTorch, which tools, and their flags. It has no search path, nor anything else of the builder's environment. It does
// name this machine's folders, and so is added to the delivered file alone, never to the cache's.
#pragma once

#include "daemon/build/request.h"

// Those of this request. They belong to the task's arena.
json_t *lazy_settings(Task *task);

// Whether they fit the library's room for them.
bool lazy_settings_fit(Task *task);

// Returns a copy of the library that holds them, if it has room.
Bytes with_lazy_settings(Task *task, Bytes library, const json_t *settings);

// Makes a "first_use" request read as the build's own did, with one empty .cu file for its sources.
bool adopt_lazy_settings(Task *task);
