// One run of a device compiler: a shard of a file's kernels, for one target.
#pragma once

#include "daemon/compile/routes/unit.h"
#include "daemon/compile/split/device_half.h"

// Its entry's payload is the cubin, then "ptx_bytes" of PTX.
typedef struct {
    const Unit *unit;
    const char *target;
    bool uses_nvcc;
    DeviceSource source;
    Strings expressions;   // each the address of a kernel, a variable or a kjit::fact
    bool only_checks;      // the front end alone runs, and the entry is empty
    bool parses_templates; // that check, if nvcc's, also reads the templates that nothing instantiates

    CacheEntry *entry;
    Strings lowered; // each expression's mangled name
    const char *log;
} Run;

// A run with nothing to name yet, and a copy of the source's text that lines can be added to.
Run new_run(Arena *arena, const Unit *unit, const char *target, bool uses_nvcc, DeviceSource source);

// Has it compile these kernels. It will name each, then each of the unit's variables, and then report, as the name of a
// kjit::fact, the layout of each kernel's parameters and each of the source's layouts.
void ask_for_kernels(Arena *arena, Run *run, Strings addresses);

// A constant expression for the layout of that kernel's parameters.
const char *parameter_layout(Arena *arena, const char *address);

// The one key of a module, whether a build or a first use asks for it: its instances, the compiler's command, its text.
Key key_of_run(Task *task, const Run *run);

// Sets the last three members. It has the form that in_parallel takes.
bool perform_run(Task *task, void *run);

bool read_run_result(Task *task, const CacheEntry *entry, Bytes *cubin, Bytes *ptx);

// These make the entry.
bool make_with_nvrtc(Task *task, void *run, Product *product);
bool make_with_nvcc(Task *task, void *run, Product *product);
