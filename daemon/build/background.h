// Work that no client waits for. One request runs at a time, at the lowest priority, and the latest goes first.
#pragma once

#include "daemon/build/request.h"

// Calls `work` later, on a request with this header. Work on another version of the same name is given up.
void work_in_background(const Request *origin, const json_t *header, const char *name, const Key *version,
                        void (*work)(Task *));

// The same for work that only later builds gain from, such as a precompiled header. It comes last, and is begun again
// after any other that arrives.
void prepare_in_background(const Request *origin, const json_t *header, const Key *name, void (*work)(Task *));

// For a client that needs the result now: at the lowest priority, it might never come. Returns once that has stopped.
void give_up_preparation(const Key *name);

// The requests that run or wait.
int background_count(bool with_preparations);

// Gives them all up, and returns once none runs.
void end_background(void);
