#include "client/c/device/device.h"

#include "protocol/error.h"

const DeviceApi *const DEVICE_APIS[] = {&CUDA_DEVICE, &HIP_DEVICE, &CPU_DEVICE, NULL};

const DeviceApi *device_api_for(const char *target) {
    const DeviceApi *const *api = DEVICE_APIS;
    while (*api && !starts_with(target, (*api)->target_prefix)) api++;
    return *api;
}

bool target_in_use(char target[TARGET_BYTES]) {
    for (const DeviceApi *const *api = DEVICE_APIS; *api; api++)
        if ((*api)->target_in_use && (*api)->target_in_use(target)) return true;
    return false;
}

kjit_status refuse_cooperative_grid(const kjit_launch_config *config, int blocks_on_each, int multiprocessors) {
    return fail(KJIT_ERROR_LAUNCH,
                "a cooperative launch runs all its blocks at once, and at most %d of this size fit (%d on each of %d "
                "multiprocessors), not %.0f",
                blocks_on_each * multiprocessors, blocks_on_each, multiprocessors,
                (double)config->grid[0] * config->grid[1] * config->grid[2]);
}
