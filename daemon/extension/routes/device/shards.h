// Shares a file's kernel instances out among modules, which compile side by side and are cached one by one.
#pragma once

#include "daemon/extension/routes/device/run.h"
#include "daemon/extension/split/instances.h"

typedef struct {
    Instances instances;
    bool has_rest;          // it checks what no launched kernel reaches
    const char *more_names; // that its text must have; or NULL
    CacheEntry **modules;   // for each target, if an earlier build has compiled it (reuse.h)
} Shard;
typedef LIST(Shard) Shards;

// Whether the text shows that all of the file's kernels must be compiled together.
bool needs_one_module(Arena *arena, const Unit *unit, const DeviceHalf *half);

// There is always one, and the first has the rest.
Shards deal_instances(Task *task, const Unit *unit, const DeviceHalf *half, Instances instances);

// Whether what one target's runs made has something that must be one thing for all of the file's kernels.
bool shards_share_something(Task *task, const DeviceHalf *half, const Run *runs, size_t count);
