// Writes the cache's uses and counts to its index shortly after requests, on a thread, as the index may be slow.
// Called from the daemon's loop.
#pragma once

#include "daemon/build/request.h"

void bookkeeping_start(Cache *cache);
void bookkeeping_after(const Request *answered);
void bookkeeping_finish(void); // waits for what is under way
