// Shares a file's kernel instances out among modules, which compile side by side and are cached one by one.
#pragma once

#include "daemon/compile/routes/device/half_job.h"
#include "daemon/compile/routes/unit.h"
#include "daemon/compile/split/instances.h"

typedef struct {
    Instances instances;
    bool has_unlaunched; // the bodies of the kernels that have no instance, so that a compiler reads them
} Shard;
typedef LIST(Shard) Shards;

// There is always one. They depend on the sources alone, and so do the library's bytes.
Shards deal_instances(Arena *arena, const Unit *unit, const DeviceHalf *half, Instances instances);

// Whether one target's modules have something that must be one thing for all of the file's kernels.
bool shards_share_something(Task *task, const DeviceHalf *half, const DeviceModule *modules, size_t count);
