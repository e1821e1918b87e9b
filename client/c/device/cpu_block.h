// Runs one block of a kernel on the calling thread.
#pragma once

#include "include/kjit.h"
#include "kernels/include/cpu/kjit/abi.h"

typedef struct Scheduler Scheduler;

Scheduler *scheduler_create(void);

// NULL, or why the block failed. The text lasts until the scheduler's next block.
const char *run_block(Scheduler *scheduler, kjit_cpu_entry *entry, const kjit_launch_config *config, uint64_t number,
                      void **arguments);
