#include "client/c/device/cpu_checks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/c/device/device.h"
#include "util/strings.h"

enum { NEAR_BYTES = 1 << 24 };

void allow_allocation(CpuLibrary *library, const void *start, size_t size) {
    Allocation *allocation = start ? malloc(sizeof *allocation) : NULL;
    if (!allocation) return;
    *allocation = (Allocation){{start, size, "memory from malloc"}, library->allocations};
    while (!atomic_compare_exchange_weak(&library->allocations, &allocation->next, allocation)) continue;
}

void free_allocations(CpuLibrary *library) {
    for (Allocation *allocation = library->allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation);
    }
}

// The lines that the code came from, innermost first. NULL where addr2line, which comes with the linker, can't be run.
static FILE *ask_addr2line(const CpuLibrary *library, const void *code, pid_t *child) {
    char path[64], offset[32];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), library->fd);
    snprintf(offset, sizeof offset, "%#zx", (size_t)((uintptr_t)code - 1 - library->base));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawnp(child, "addr2line", &actions, NULL,
                             (char *[]){"addr2line", "--inlines", "-e", path, offset, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *lines = error ? NULL : fdopen(ends[0], "r");
    if (!lines) close(ends[0]);
    return lines;
}

// The first that is the user's own, as "kernel.cu:12: ", or "".
static void find_place(const CpuLibrary *library, const void *code, char *place, size_t size) {
    pid_t child;
    FILE *lines = ask_addr2line(library, code, &child);
    if (!lines) return;
    for (char line[PATH_MAX]; fgets(line, sizeof line, lines);) {
        char *number = strrchr(line, ':');
        if (*place || !number || *line == '?' || strstr(line, "/kjit/include/") || strstr(line, "/usr/include/"))
            continue;
        *number = '\0';
        snprintf(place, size, "%.200s:%ld: ", base_name(line), strtol(number + 1, NULL, 10));
    }
    fclose(lines);
    waitpid(child, NULL, 0);
}

// How far the access starts from the region, or 0 if it starts inside.
static size_t distance_to(const kjit_region *region, uintptr_t address) {
    uintptr_t start = (uintptr_t)region->start, end = start + region->size;
    return address < start ? start - address : address > end ? address - end : 0;
}

static void describe(const CpuLaunch *launch, const kjit_cpu_access *access, const kjit_region *shared, char *message,
                     size_t size) {
    uintptr_t address = (uintptr_t)access->address;
    const kjit_region *nearest = shared;
    for (const kjit_region *region = launch->config->regions; region->start; region++)
        if (region->name && distance_to(region, address) < distance_to(nearest, address)) nearest = region;
    char place[256] = "", where[160];
    find_place(launch->library, access->code, place, sizeof place);
    if (distance_to(nearest, address) > NEAR_BYTES)
        snprintf(where, sizeof where, "at address %#zx, in none of the launch's arrays", (size_t)address);
    else
        snprintf(where, sizeof where, "at byte %td of %.80s, which has %zu",
                 (ptrdiff_t)(address - (uintptr_t)nearest->start), nearest->name, nearest->size);
    snprintf(message, size, "%s%s of %zu bytes out of bounds, %s", place, access->is_write ? "write" : "read",
             (size_t)access->size, where);
}

// Static shared memory, and the thread's place in the grid.
static bool is_thread_local(const CpuLibrary *library, const kjit_cpu_access *access) {
    void *start = NULL;
    return dlinfo(library->handle, RTLD_DI_TLS_DATA, (void *)&start) == 0 && start &&
           lies_in(access, start, library->thread_local_bytes);
}

bool access_is_allowed(const CpuLaunch *launch, const kjit_cpu_access *access, char *message, size_t size) {
    const CpuLibrary *library = launch->library;
    kjit_region shared = {access->dynamic_shared, launch->config->shared_bytes, "dynamic shared memory"};
    if (!access->size || lies_in(access, shared.start, shared.size) ||
        lies_in(access, pointer_to(library->base), library->image_bytes))
        return true;
    for (const kjit_region *region = launch->config->regions; region->start; region++)
        if (lies_in(access, region->start, region->size)) return true;
    if (!lies_in(access, shared.start, KJIT_CPU_SHARED_BYTES) && is_thread_local(library, access)) return true;
    for (const Allocation *allocation = library->allocations; allocation; allocation = allocation->next)
        if (lies_in(access, allocation->region.start, allocation->region.size)) return true;
    describe(launch, access, &shared, message, size);
    return false;
}
