// nvcc has no precompiled headers. In their place, a process of cudafe++ or cicc that has read a file's includes is
// kept, and forked for each text that begins in the same way. This only saves time: the files and messages are those
// of a plain run, which is made wherever a snapshot can't be had.
#pragma once

#include "daemon/compile/snapshot/front_end.h"

// As run_tool.
bool run_front_end(Task *task, const FrontEnd *front_end, Outcome *out);

// Reads the includes now, for a run whose other files are still to come. Fails only if the request has to stop.
bool read_ahead(Task *task, const FrontEnd *front_end);
