// What a kernel built for `cpu` and libkjit, which schedules its threads, agree on. C and C++.
#pragma once

#include <stdint.h>

enum { KJIT_CPU_SHARED_BYTES = 227 << 10, KJIT_CPU_WARP = 32 };

typedef struct {
    const void *address;
    uint64_t size;
    int is_write;
    const void *code; // the instruction after it
    const void *dynamic_shared;
} kjit_cpu_access;

// One for each thread of the pool. Its calls return once other GPU threads have run, with `thread` put back.
typedef struct kjit_cpu_block {
    uint32_t thread[3], index[3], size[3], grid[3];

    // Returns how many threads passed a true predicate.
    int (*barrier)(struct kjit_cpu_block *, int predicate);

    // Meets the warp's live lanes in `mask`, and gives each of them the values of all. Returns the lanes met.
    uint32_t (*exchange)(struct kjit_cpu_block *, uint32_t mask, uint64_t value, uint64_t *values);

    // Waits until no lane can go further. Returns the warp's lanes that wait at the same site.
    uint32_t (*converge)(struct kjit_cpu_block *, uint64_t site);

    // Ends the launch with an error. Does not return.
    void (*fail)(struct kjit_cpu_block *, const char *message);

    // Moves `thread` to one that has not started, or returns 0 when there is none.
    int (*next_thread)(struct kjit_cpu_block *);

    // For a checked kernel: ends the launch unless the memory is its own, and makes memory its own.
    void (*check)(struct kjit_cpu_block *, const kjit_cpu_access *);
    void (*allow)(struct kjit_cpu_block *, const void *start, uint64_t size);
} kjit_cpu_block;

// Runs the current thread, and then those that next_thread gives.
typedef void kjit_cpu_entry(kjit_cpu_block *block, void **arguments);
