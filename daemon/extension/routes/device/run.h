// One run of a device compiler: a shard of a file's kernels, for one target.
#pragma once

#include "daemon/extension/routes/unit.h"
#include "daemon/extension/split/device_half.h"

// Its entry's payload is the cubin, then "ptx_bytes" of PTX.
typedef struct {
    const Unit *unit;
    const char *target;
    bool uses_nvcc;
    DeviceSource source;
    Strings expressions; // each the address of a kernel, a variable or a kjit::fact
    bool uses_runtime;
    bool only_checks;       // the front end alone runs, and the entry is empty
    bool parses_templates;  // that check, if nvcc's, also reads the templates that nothing instantiates
    const DeviceHalf *half; // that the source was printed from, except in a lazy library's runs
    json_t *contents;       // for the entry to keep (instance_keys.h), or NULL

    CacheEntry *entry;
    Strings lowered; // each expression's mangled name
    const char *log;
} Run;

Key key_of_run(Task *task, const Run *run);

// Sets the last three members, unless they are set. It has the form that in_parallel takes.
bool perform_run(Task *task, void *run);

bool read_run_result(Task *task, const CacheEntry *entry, Bytes *cubin, Bytes *ptx);

// These make the entry.
bool make_with_nvrtc(Task *task, void *run, Product *product);
bool make_with_nvcc(Task *task, void *run, Product *product);
