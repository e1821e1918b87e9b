// Runs one block of a kernel on the calling thread.
#pragma once

#include <pthread.h>
#include <signal.h>

#include "client/c/device/cpu_library.h"

typedef struct Scheduler Scheduler;

// After each pause, `should_stop` is asked on the thread's own stack whether to give the block up.
Scheduler *scheduler_create(bool (*should_stop)(Scheduler *));

// NULL, or why the block failed. The text lasts until the scheduler's next block.
const char *run_block(Scheduler *scheduler, const CpuLaunch *launch, uint64_t number);

// Makes the scheduler, which `thread` runs, pause soon, even inside a loop that never ends. Says whether the last
// request was still unanswered, in which case another should follow shortly.
bool request_pause(Scheduler *scheduler, pthread_t thread);
enum { PAUSE_SIGNAL = SIGURG }; // debuggers pass it on, and by default it is ignored
