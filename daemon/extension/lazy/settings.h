// What a lazy library carries of the request that built it, so that a first use finds the same compilers: which
// PyTorch, which tools, and their flags. It has no search path, nor anything else of the builder's environment.
#pragma once

#include "daemon/build/request.h"

// Those of this request. They belong to the task's arena.
json_t *lazy_settings(Task *task);

// Makes the request read as the build's own did, with one empty .cu file for its sources.
bool adopt_lazy_settings(Task *task, const json_t *settings);
