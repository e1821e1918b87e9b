#include "client/c/device/occupancy.h"

#include <stdlib.h>

#include "util/strings.h"

enum { WARP = 32, PARTITIONS = 4, REGISTERS = 64 << 10, REGISTER_UNIT = 256, RESERVED_SHARED_BYTES = 1024 };

typedef struct {
    int architecture, warps, blocks, shared_kibibytes;
} Multiprocessor;

static const Multiprocessor MULTIPROCESSORS[] = {
    {70, 64, 32, 96},   {72, 64, 32, 96},   {75, 32, 16, 64},   {80, 64, 32, 164},  {86, 48, 16, 100},
    {87, 48, 16, 164},  {89, 48, 24, 100},  {90, 64, 32, 228},  {100, 64, 32, 228}, {103, 64, 32, 228},
    {110, 48, 24, 228}, {120, 48, 24, 100}, {121, 48, 24, 100},
};

static size_t units_in(size_t amount, size_t unit) { return amount / unit + (amount % unit != 0); }
static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static size_t warps_that_registers_allow(int registers) {
    size_t units = units_in((size_t)(registers ? registers : 1) * WARP, REGISTER_UNIT);
    return REGISTERS / PARTITIONS / REGISTER_UNIT / units * PARTITIONS;
}

static void fit(const Multiprocessor *unit, int threads, size_t dynamic_shared_bytes, kjit_resources *out) {
    size_t capacity = (size_t)unit->shared_kibibytes << 10, grain = unit->architecture < 80 ? 256 : 128;
    size_t shared = least(dynamic_shared_bytes, capacity + 1) + (size_t)out->shared_bytes +
                    (unit->architecture < 80 ? 0 : RESERVED_SHARED_BYTES);
    size_t warps = units_in((size_t)threads, WARP);
    size_t blocks = least(least(unit->warps, warps_that_registers_allow(out->registers)) / warps, unit->blocks);
    if (shared) blocks = least(blocks, capacity / grain / units_in(shared, grain));
    if (threads > out->max_threads) blocks = 0;
    out->threads = threads;
    out->blocks_per_multiprocessor = (int)blocks;
    out->occupancy = (double)(blocks * warps) / unit->warps;
}

void work_out_occupancy(const char *target, int threads, size_t dynamic_shared_bytes, kjit_resources *resources) {
    const Multiprocessor *unit = NULL;
    for (size_t i = 0; starts_with(target, "sm_") && i < COUNT(MULTIPROCESSORS); i++)
        if (MULTIPROCESSORS[i].architecture == strtol(target + strlen("sm_"), NULL, 10)) unit = &MULTIPROCESSORS[i];
    if (!unit || resources->registers < 0) return;
    resources->max_threads =
        (int)least(resources->max_threads, WARP * warps_that_registers_allow(resources->registers));
    fit(unit, threads ? threads : resources->max_threads, dynamic_shared_bytes, resources);
    for (int size = (resources->max_threads - 1) / WARP * WARP; !threads && size > 0; size -= WARP) {
        kjit_resources smaller = *resources;
        fit(unit, size, dynamic_shared_bytes, &smaller);
        if (smaller.occupancy > resources->occupancy) *resources = smaller;
    }
}

// `waves` and `registers` are those of one of its four SIMDs.
typedef struct {
    const char *targets;
    int lanes, waves, registers, register_unit, shared_kibibytes, blocks;
} ComputeUnit;

static const ComputeUnit COMPUTE_UNITS[] = {
    {"gfx900 gfx906 gfx908", 64, 10, 256, 4, 64, 16},
    {"gfx90a gfx940 gfx941 gfx942", 64, 8, 512, 8, 64, 16},
    {"gfx1030 gfx1031 gfx1032 gfx1102 gfx1103 gfx1150", 32, 16, 1024, 16, 128, 32},
    {"gfx1100 gfx1101 gfx1151 gfx1200 gfx1201", 32, 16, 1536, 24, 128, 32},
};

static bool is_among(const char *target, const char *list) {
    size_t length = strcspn(target, ":");
    const char *found = memmem(list, strlen(list), target, length);
    return found && (found[length] == ' ' || !found[length]);
}

static void fit_waves(const ComputeUnit *unit, size_t most_waves, int threads, size_t shared, kjit_resources *out) {
    size_t waves = units_in((size_t)threads, (size_t)unit->lanes), blocks = PARTITIONS * most_waves / waves;
    if (waves > 1) blocks = least(blocks, unit->blocks); // each such block takes a barrier
    if (shared) blocks = least(blocks, ((size_t)unit->shared_kibibytes << 10) / shared);
    if (threads > out->max_threads || shared > 64 << 10) blocks = 0;
    out->threads = threads;
    out->blocks_per_multiprocessor = (int)blocks;
    out->occupancy = (double)(blocks * waves) / (PARTITIONS * unit->waves);
}

void work_out_amd_occupancy(const char *target, int scalar_registers, int threads, size_t dynamic_shared_bytes,
                            kjit_resources *resources) {
    const ComputeUnit *unit = NULL;
    for (size_t i = 0; i < COUNT(COMPUTE_UNITS); i++)
        if (is_among(target, COMPUTE_UNITS[i].targets)) unit = &COMPUTE_UNITS[i];
    if (!unit || resources->registers < 0 || resources->max_threads < 1) return;
    size_t units = units_in((size_t)(resources->registers ? resources->registers : 1), (size_t)unit->register_unit);
    size_t waves = least(unit->waves, (size_t)(unit->registers / unit->register_unit) / units);
    if (unit->lanes == 64) // RDNA has scalar registers for every wave
        waves = least(waves, scalar_registers <= 80    ? 10
                             : scalar_registers <= 88  ? 9
                             : scalar_registers <= 100 ? 8
                                                       : 7);
    size_t shared = least(dynamic_shared_bytes, 1 << 20) + (size_t)resources->shared_bytes;
    fit_waves(unit, waves, threads ? threads : resources->max_threads, shared, resources);
    for (int size = (resources->max_threads - 1) / unit->lanes * unit->lanes; !threads && size > 0;
         size -= unit->lanes) {
        kjit_resources smaller = *resources;
        fit_waves(unit, waves, size, shared, &smaller);
        if (smaller.occupancy > resources->occupancy) *resources = smaller;
    }
}
