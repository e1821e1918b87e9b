// One snapshot's process, from the daemon's side.
#pragma once

#include "daemon/compile/snapshot/messages.h"
#include "daemon/compile/tool.h"

// Anything but SNAPSHOT_STOPPED leaves the task without a failure.
typedef enum {
    SNAPSHOT_SERVED,
    SNAPSHOT_UNFIT,  // so the program is to be run in the usual way
    SNAPSHOT_STOPPED // the request is cancelled, or out of time
} Served;

typedef struct {
    pid_t pid; // 0 until it is started
    int channel;
    int megabytes;
    Outcome printed; // while it read the prefix
} SnapshotProcess;

// What an order is sent with.
typedef struct {
    Command command; // as the snapshot has it
    const char *folder;
    Order order;
} Errand;

// lib/kjit/snapshot.so, which is preload/.
const char *preloaded_library(Task *task);

// Each waits in the queue. What the process printed is put in `lasting`. End it, whatever the result.
Served start_snapshot(Task *task, const Errand *errand, Arena *lasting, SnapshotProcess *out);
Served fork_snapshot(Task *task, const SnapshotProcess *process, const Errand *errand, Outcome *out);

void end_snapshot(SnapshotProcess *process);
