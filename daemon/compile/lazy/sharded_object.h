// An eager object whose kernel instances are compiled in fixed batches, side by side, by the means of a lazy one. It
// holds each batch's module and no recipe, so it needs nothing of kjit.
#pragma once

#include "daemon/compile/stages/passes.h"

// Each shard repeats the front end's work on the host code, and fewer instances would not repay that.
enum { MOST_SHARDS = 8, FEWEST_IN_A_SHARD = 24 };

// Leaves each module's PTX in the folder, and their messages in cicc's job. False, with the jobs pending again, for a
// file that has few instances, or whose instances share something, or that has an error.
bool make_sharded_object(Task *task, FilePasses *passes, Bytes *object);
