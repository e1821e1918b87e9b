// Checked mode: whether a kernel's access lies in memory that is the kernel's.
#pragma once

#include "client/c/device/cpu_library.h"

// Otherwise writes the line of source, what the access was, and how far it is from the nearest array.
bool access_is_allowed(const CpuLaunch *launch, const kjit_cpu_access *access, char *message, size_t size);

void allow_allocation(CpuLibrary *library, const void *start, size_t size);
void free_allocations(CpuLibrary *library);

static inline bool lies_in(const kjit_cpu_access *access, const void *start, size_t size) {
    size_t offset = (uintptr_t)access->address - (uintptr_t)start;
    return offset <= size && access->size <= size - offset;
}
