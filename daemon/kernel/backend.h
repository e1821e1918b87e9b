// The compiler half of a backend. The device half is client/c/device/device.h.
#pragma once

#include "daemon/device/job.h"

typedef struct {
    const char *name;   // as diagnostics give it
    const char *folder; // where its quoted includes are looked for first
    Bytes text;         // with no byte order mark or carriage returns, and with -include flags as includes
    const char *target;
    Strings kernels;
    NvccFlags flags; // with the request's include folders added
    bool is_checked; // on cpu: its memory accesses are checked
} KernelSource;

typedef struct {
    const char *target_prefix;

    // Finds the toolchain, adds all that tells it from another to the key, and returns it for `compile`.
    void *(*prepare)(Task *task, const KernelSource *source, KeyBuilder *key);

    // Sets the product's payload and inputs, and "kernels", "variables" and "log" in its metadata. The payload
    // may end in PTX, whose length is "ptx_bytes".
    bool (*compile)(Task *task, const KernelSource *source, void *toolchain, Product *product);
} Compiler;

extern const Compiler CUDA_COMPILER, HIP_COMPILER, CPU_COMPILER;

// The "compile" operation.
bool compile_kernels(Task *task, Frame *reply);

// The source after a #line that names it.
Text under_its_name(Arena *arena, const KernelSource *source);

// Rewords a failure as a fault of one of the request's `kernels`, if the index is one of theirs. A source
// that leaves a bracket open, and so swallows the added lines, is blamed instead.
void blame_wanted_kernel(Task *task, const KernelSource *source, size_t index, const char *cause);

// Whether the text has names of HIP's, which hiprtc declares unasked.
bool counts_on_hip_header(Bytes text);

// Among the user's include folders, a vendor's would hide our stand-ins.
bool is_toolkit_include_dir(Arena *arena, const char *folder);
