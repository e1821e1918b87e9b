// A key for each kernel instance, and the record of them that a module carries, by which a later build can tell which
// of its instances are still right.
#pragma once

#include "daemon/extension/routes/device/device_build.h"

// Sets each target's keys. False if the instances must stay together, or the file is too large to key.
bool key_instances(Task *task, DeviceBuild *build);

// The record for a run of this shard, which reports these facts.
json_t *describe_contents(Task *task, const DeviceBuild *build, Target *target, const Shard *shard, const Run *run,
                          LayoutFacts facts);

size_t instances_in_module(const CacheEntry *module);

// Where the module has an instance with this key, or -1.
ptrdiff_t place_in_module(const CacheEntry *module, const Key *key);

// Whether a library could call nothing in the module that has changed since.
bool has_same_surroundings(Task *task, const DeviceBuild *build, Target *target, const CacheEntry *module);

bool has_checked_the_rest(const Target *target, const CacheEntry *module);

// Completes a run from a module that has all of the shard's instances, and leaves the facts that the module reports.
void adopt_module(Arena *arena, const Target *target, const Shard *shard, CacheEntry *module, Run *run,
                  LayoutFacts *facts);
