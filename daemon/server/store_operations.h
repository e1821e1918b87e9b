// The operations on a fleet's store (docs/fleet.md).
#pragma once

#include "daemon/build/request.h"

bool generate_key(Task *task, Frame *reply);
bool push_cache(Task *task, Frame *reply);

// The winners of kjit.tune are kept and shared as an entry of kind "tuning", whose payload is the package's own record.
bool find_tuning(Task *task, Frame *reply);
bool share_tuning(Task *task, Frame *reply);
