// Starts runners, and tells a runner's client why it died. All on the daemon's loop.
#pragma once

#include "daemon/build/request.h"

// The runner takes over the client's socket, and adds to `greeting` for its first reply.
void start_runner(Task *task, int client, const json_t *greeting);
int runner_count(void);
void end_runners(void);
