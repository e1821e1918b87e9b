// A module that is loaded on cpu, and one launch of a kernel in it.
#pragma once

#include <stdatomic.h>

#include "include/kjit.h"
#include "kernels/include/cpu/kjit/abi.h"

typedef struct Allocation {
    kjit_region region;
    struct Allocation *next;
} Allocation;

typedef struct {
    void *handle;
    uintptr_t base;
    size_t image_bytes, thread_local_bytes;
    int fd;                            // kept open for debuggers and sanitizers where it has lines for them; else -1
    _Atomic(Allocation *) allocations; // that its checked kernels have made
} CpuLibrary;

typedef struct {
    CpuLibrary *library;
    kjit_cpu_entry *entry;
    const kjit_launch_config *config;
    void **arguments;
} CpuLaunch;
