// Work that no client waits for. One request runs at a time, at the lowest priority, and the latest goes first.
#pragma once

#include "daemon/build/request.h"

// Calls `work` later, on a request with this header. Work on another version of the same name is given up.
void work_in_background(const Request *origin, const json_t *header, const char *name, const Key *version,
                        void (*work)(Task *));

// The requests that run or wait.
int background_count(void);

// Gives them all up, and returns once none runs.
void end_background(void);
