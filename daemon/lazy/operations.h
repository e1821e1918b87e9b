// The "first_use" and "complete" operations (docs/protocol.md), for both kinds of recipe: that of a file which nvcc has
// whole, and that of a split file's device half.
#pragma once

#include "daemon/build/request.h"

bool compile_at_first_use(Task *task, Frame *reply);
bool complete_libraries(Task *task, Frame *reply);

// Those of the request's list that are NVIDIA's; else KJIT_TARGET; else the client's GPU; else none.
Strings gpus_of_request(Task *task);
