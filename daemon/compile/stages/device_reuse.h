// After an edit of host code, the device code is as it was, unless the edit asks for other instances. The skeleton
// shows whether it does, in a fraction of the time.
#pragma once

#include "daemon/compile/stages/passes.h"

// Marks the front ends as done, with the PTX of an earlier version of the file, if that is what cicc would give.
void reuse_device_code(Task *task, FilePasses *passes);

// For the next edit, once cicc has run.
void note_device_code(Task *task, const FilePasses *passes);

// An instance that has a host function's own static for a template argument depends on that function's body.
static inline bool depends_on_host_code(const char *symbol) { return strstr(symbol, "L_ZZ"); }
