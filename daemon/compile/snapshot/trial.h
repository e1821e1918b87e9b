// Holds a snapshot against plain runs, on small texts, once for each program and its options.
#pragma once

#include "daemon/compile/snapshot/front_end.h"

// SNAPSHOT_SERVED if the files and messages are the same to the byte.
Served try_snapshots(Task *task, const FrontEnd *front_end);
