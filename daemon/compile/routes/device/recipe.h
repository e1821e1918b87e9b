// The recipe (lazy/envelope.h) of a split file's device half. It depends on kjit's own headers, so only the kjit that
// wrote it reads it, and only `load` builds with it.
#pragma once

#include "daemon/compile/routes/device/half_job.h"

// A run of neighbouring instances, for one target.
typedef struct {
    size_t first, count;
    DeviceSource source;
} RecipeModule;

typedef struct {
    const char *path; // of the source
    bool uses_nvcc;
    bool must_be_one_module; // as far as its text shows
    Strings expressions;     // one for each instance
    json_t *inputs;          // the installed headers that the check read
    Architectures architectures;
    LIST(RecipeModule) modules; // for each architecture in turn: its shards, then one of all the instances
} Recipe;

// Empty if JSON can't hold the texts.
Bytes write_recipe(Task *task, const Project *project, const Recipe *recipe);

// Fails unless the extension's compilers and headers are those that the recipe was written for.
bool read_recipe(Task *task, const Project *project, const json_t *all, Recipe *out);
