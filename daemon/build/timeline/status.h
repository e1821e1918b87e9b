// How far a request has got, for its client's progress bar.
//
// A build tool below `kjit run` sends a request for each compiler command. They share one terminal, so they form a
// group, and each is given the status of the whole group.
#pragma once

#include "daemon/build/timeline/timeline.h"

// What tells one `kjit run` from another, or NULL outside any.
const char *kjit_run_id(const Task *task);

// These come in pairs, after start_timeline. Outside `kjit run` they do nothing.
void join_group(Task *task);
void leave_group(Task *task);

// The "status" of a heartbeat (docs/protocol.md), or NULL while the build is young.
json_t *timeline_status(Request *request);
