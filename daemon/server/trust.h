#pragma once

#include "daemon/build/request.h"

// The cache holds code that will run, so this fails if others can write to it, unless KJIT_CACHE_SHARED is 1.
bool check_cache_is_trusted(Task *task);
