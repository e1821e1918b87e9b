// The modules of a recipe, as steps. An instance has a module of its own, with one key however it came to be compiled.
// Whatever shares a variable or a function's address comes from the module of the whole file, which is nvcc's own.
#pragma once

#include "daemon/compile/lazy/order.h"

typedef struct {
    Bytes code;
    Strings symbols, device_names; // its kernels and variables, as the host code knows them, and as it does itself
} LazyModule;

// The whole file's, if that is there, unless the instance should come `alone` where it can. Else the instance's own,
// which is compiled together with those that were used before (history.h) and are missing too.
bool module_for_symbol(Task *task, const LazyOrder *order, const char *symbol, bool is_alone, LazyModule *out);

// So that their first uses need no compiler.
bool prepare_symbols(Task *task, const LazyOrder *order, Strings symbols);
bool prepare_whole_file(Task *task, const LazyOrder *order);

// Instances that an eager build compiles together, into one module.
typedef struct {
    KernelInstances instances;
    Strings variables; // that the module must have too

    Bytes fatbin, *ptx; // the latter for each of the recipe's passes
    const char *log;
} StageShard;

// Sets the rest of it. Fails too if the instances share something with others.
bool build_shard(Task *task, const LazyOrder *order, StageShard *shard);
