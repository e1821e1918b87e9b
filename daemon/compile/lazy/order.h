// A recipe, and those of its images that some GPUs need. Running its commands gives their module.
#pragma once

#include "daemon/compile/lazy/stage_recipe.h"

typedef struct {
    const StageRecipe *recipe;
    Strings gpus; // such as "sm_90"
    LIST(const RecipeImage *) images;
    bool wants_fatbin; // else one cubin is a module as it is
    Text *log;         // if not NULL, it receives the tools' warnings
} LazyOrder;

// One for each architecture that it names.
Strings gpus_of_recipe(Arena *arena, const StageRecipe *recipe);

// For each GPU, what the driver would take of the whole build. Fails if that has nothing for any of them.
bool place_order(Task *task, const StageRecipe *recipe, Strings gpus, LazyOrder *out);

// Runs cicc, for the wanted instances or, with none, for the whole file. `out` has a place for each of the recipe's
// passes, and those that the order doesn't need stay empty.
bool compile_to_ptx(Task *task, const LazyOrder *order, KernelInstances wanted, Bytes *out);

// Runs ptxas and fatbinary on such PTX.
bool assemble_module(Task *task, const LazyOrder *order, const Bytes *ptx, Bytes *out);
