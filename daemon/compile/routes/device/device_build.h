// The texts that a device compiler is given for one .cu file: one for each target and shard.
#pragma once

#include "daemon/compile/routes/device/shards.h"

typedef struct {
    Task *task;
    const Architecture *architecture;
    Pass pass;
    Items items;
    DeviceHalf half;     // all of it, in no shard
    LayoutFacts layouts; // of that half
} Target;

// The device half's compilation for every target.
typedef struct {
    Unit *unit;
    Instances instances;
    bool uses_nvcc;
    Reason why_nvcc;
    LIST(Target) targets;
    Shards shards;
    LIST(DeviceModule) modules; // each target's shards, in turn
    Bytes host_layouts;         // LAYOUTS_SECTION, once there is a host object
    bool may_defer;
    Bytes recipe; // if the kernels are left for their first use; there are then no modules
    Verdict verdict;
} DeviceBuild;

// Preprocesses and outlines the source for each target.
Verdict read_targets(Task *task, DeviceBuild *build);

// Sets each target's half, for the compiler that the build uses.
Reason split_targets(Arena *arena, DeviceBuild *build);

// The shard that has everything.
static inline Shard whole_file(const DeviceBuild *build) { return (Shard){build->instances, .has_unlaunched = true}; }

// The target's half less the bodies of other shards' kernels. It has a reason if it can't be used.
DeviceSource source_for(Arena *arena, const DeviceBuild *build, const Target *target, const Shard *shard);

// It has nothing to name yet.
DeviceJob job_for(Task *task, const DeviceBuild *build, const Target *target, const DeviceSource *source);

// Each instance's address, in C++.
Strings addresses_of(Arena *arena, Instances instances);

// Where each of the host half's facts has its value, by the bytes of its id.
Table host_facts(Arena *arena, const DeviceBuild *build);
