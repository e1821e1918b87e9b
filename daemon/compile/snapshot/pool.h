// The snapshots that are kept. Those that nobody is using hold at most an eighth of the queue's memory.
#pragma once

#include "daemon/compile/snapshot/prefixes.h"
#include "daemon/compile/snapshot/process.h"

enum { SNAPSHOT_IDLE_SECONDS = 600 };

typedef struct Snapshot Snapshot;

// Finds one whose prefix is much of this text, or starts one. If it is served, release it.
Served take_snapshot(Task *task, const Prefixes *prefixes, Errand *errand, Snapshot **out);
void release_snapshot(Snapshot *snapshot, bool is_broken);

const SnapshotProcess *process_of(const Snapshot *snapshot);

// Ends those that have been idle this long.
void retire_snapshots(double idle_seconds);
