// The texts that a device compiler is given for one .cu file: one for each target and shard.
#pragma once

#include "daemon/extension/routes/device/shards.h"

typedef struct {
    Task *task;
    const Architecture *architecture;
    Pass pass;
    Items items;
    DeviceHalf half;    // all of it, in no shard
    Key *instance_keys; // by number, if the build has keys (instance_keys.h)
    Key rest_key;       // likewise, of what no launched kernel reaches
} Target;

// The device half's compilation for every target.
typedef struct {
    Unit *unit;
    Instances instances;
    bool uses_nvcc;
    LIST(Target) targets;
    Shards shards;
    LIST(Run) runs;                // each target's shards, in turn
    LIST(LayoutFacts) run_layouts; // of each run; their expressions follow those of its instances and variables
    Bytes host_layouts;            // LAYOUTS_SECTION, once there is a host object
    bool may_defer, has_keys;
    Bytes recipe; // if the kernels are left for their first use; there are then no runs
    Verdict verdict;
} DeviceBuild;

// Preprocesses and outlines the source for each target.
Verdict read_targets(Task *task, DeviceBuild *build);

// Sets each target's half, for the compiler that the build uses.
Reason split_targets(Arena *arena, DeviceBuild *build);

// The shard that has everything.
static inline Shard whole_file(const DeviceBuild *build) { return (Shard){build->instances, .has_rest = true}; }

// Its source has a reason if it can't be used.
Run run_for(Arena *arena, const DeviceBuild *build, Target *target, const Shard *shard);

// The instance's address, in C++.
const char *expression_for(Arena *arena, const Instance *instance);

// A constant expression for the layout of the instance's parameters.
const char *parameter_layout(Arena *arena, const Instance *instance);

// Has the run report each of its instances' layouts, and then each fact, as the name of a kjit::fact.
void ask_for_layouts(Arena *arena, Run *run, Instances share, LayoutFacts layouts);

// Where each of the host half's facts has its value, by the bytes of its id.
Table host_facts(Arena *arena, const DeviceBuild *build);
