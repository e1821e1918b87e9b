// What a lazy library carries of the request that built it, so that a first use finds the same compilers. That holds
// this machine's paths, and so is added to the delivered file alone, never to the cache's.
#pragma once

#include "daemon/build/request.h"

// Whether they fit the library's room for them.
bool lazy_settings_fit(Task *task);

// Does nothing to a library with no deferred kernel.
void write_lazy_settings(Task *task, Bytes library);

// Makes a "first_use" request read as the build's own did, with one empty .cu file for its sources.
bool adopt_lazy_settings(Task *task);
