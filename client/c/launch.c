#include <stdalign.h>
#include <stdlib.h>

#include "client/c/module.h"
#include "client/c/runner.h"
#include "protocol/error.h"

enum { MAX_CLUSTER_BLOCKS = 16 };

static kjit_status check_cluster(const kjit_kernel *kernel, kjit_launch_config *config) {
    uint32_t *cluster = config->cluster, *grid = config->grid;
    for (int axis = 1; axis < 3; axis++) cluster[axis] += !cluster[axis];
    if (!cluster[0] || (double)cluster[0] * cluster[1] * cluster[2] > MAX_CLUSTER_BLOCKS)
        return fail(KJIT_ERROR_LAUNCH, "%s: a cluster has 1 to %d blocks, not (%u, %u, %u)", kernel->name,
                    MAX_CLUSTER_BLOCKS, cluster[0], cluster[1], cluster[2]);
    if (grid[0] % cluster[0] || grid[1] % cluster[1] || grid[2] % cluster[2])
        return fail(KJIT_ERROR_LAUNCH, "%s: the grid (%u, %u, %u) is not a whole number of clusters of (%u, %u, %u)",
                    kernel->name, grid[0], grid[1], grid[2], cluster[0], cluster[1], cluster[2]);
    const char *target = kjit_module_target(kernel->module);
    if (starts_with(target, "sm_") && strtol(target + strlen("sm_"), NULL, 10) >= 90) return KJIT_OK;
    if (cluster[0] * cluster[1] * cluster[2] > 1)
        return fail(KJIT_ERROR_LAUNCH, "%s: clusters need sm_90 or later, and it was built for %s", kernel->name,
                    target);
    memset(cluster, 0, sizeof config->cluster);
    return KJIT_OK;
}

kjit_status check_config(const kjit_kernel *kernel, kjit_launch_config *config) {
    uint32_t *grid = config->grid, *block = config->block;
    for (int axis = 1; axis < 3; axis++) {
        grid[axis] += !grid[axis];
        block[axis] += !block[axis];
    }
    if (!block[0] || block[0] > 1024 || block[1] > 1024 || block[2] > 64 || block[0] * block[1] * block[2] > 1024)
        return fail(KJIT_ERROR_LAUNCH, "%s: a block has 1 to 1024 threads, at most 64 in z, not (%u, %u, %u)",
                    kernel->name, block[0], block[1], block[2]);
    if (grid[0] > INT32_MAX || grid[1] > UINT16_MAX || grid[2] > UINT16_MAX)
        return fail(KJIT_ERROR_LAUNCH, "%s: a grid is at most (2147483647, 65535, 65535), not (%u, %u, %u)",
                    kernel->name, grid[0], grid[1], grid[2]);
    config->cooperative |= kernel->is_cooperative && !config->ordinary;
    return config->cluster[0] | config->cluster[1] | config->cluster[2] ? check_cluster(kernel, config) : KJIT_OK;
}

// The kernel's entry is checked like the rest of it, and reads the arguments.
static kjit_status launch_checked(const kjit_kernel *kernel, void *function, kjit_launch_config config, char *arguments,
                                  void **pointers) {
    if (!config.regions)
        return fail(KJIT_ERROR_LAUNCH, "a checked kernel must be told its arrays' extents, in `regions`");
    size_t count = 0;
    while (config.regions[count].start) count++;
    kjit_region *regions = calloc(count + 3, sizeof *regions);
    if (!regions) return fail_no_memory();
    memcpy(regions, config.regions, count * sizeof *regions);
    regions[count] = (kjit_region){arguments, kernel->argument_bytes};
    regions[count + 1] = (kjit_region){(void *)pointers, kernel->parameter_count * sizeof *pointers};
    config.regions = regions;
    kjit_status status = kernel->module->api->launch(0, function, &config, pointers);
    free(regions);
    return status;
}

kjit_status launch_packed(kjit_kernel *kernel, int device, const kjit_launch_config *config, char *arguments) {
    if (!config->grid[0]) return KJIT_OK;
    const DeviceApi *api = kernel->module->api;
    void *function, *pointers[kernel->parameter_count + 1];
    for (size_t i = 0; i < kernel->parameter_count; i++) pointers[i] = arguments + kernel->offsets[i];
    kjit_status status = device < 0 ? api->current_device(&device) : KJIT_OK;
    if (!status) status = kernel_function(kernel, device, &function);
    if (!status)
        status = kernel->module->is_checked ? launch_checked(kernel, function, *config, arguments, pointers)
                                            : api->launch(device, function, config, pointers);
    return status ? fail(status == KJIT_ERROR_INTERRUPTED ? status : KJIT_ERROR_LAUNCH, "%s: %s", kernel->name,
                         kjit_error_message())
                  : KJIT_OK;
}

kjit_status kjit_launch(kjit_kernel *kernel, const kjit_launch_config *wanted, const kjit_arg *args, size_t count) {
    if (kernel->open) TRY(deduce_from_args(kernel, args, count, &kernel));

    // A runner's frame starts just before the arguments, so that they are packed in place.
    alignas(MAX_ARGUMENT_ALIGNMENT) char space[MAX_ARGUMENT_ALIGNMENT + kernel->argument_bytes];
    char *packed = space + MAX_ARGUMENT_ALIGNMENT;
    memset(packed, 0, kernel->argument_bytes);
    kjit_launch_config config = *wanted;
    int device = -1;
    TRY(pack_arguments(kernel, args, count, packed, &device));
    TRY(check_config(kernel, &config));
    if (!kernel->module->runner) return launch_packed(kernel, device, &config, packed);

    if (config.stream) return fail(KJIT_ERROR_TYPE, "%s: a runner launches on its own stream", kernel->name);
    LaunchFrame frame = {.kernel = kernel->handle, .shared_bytes = config.shared_bytes};
    frame.flags = (config.cooperative ? LAUNCH_COOPERATIVE : 0) | (config.dependent ? LAUNCH_DEPENDENT : 0) |
                  (config.ordinary ? LAUNCH_ORDINARY : 0);
    for (int axis = 0; axis < 3; axis++) frame.cluster[axis] = (uint8_t)config.cluster[axis];
    memcpy(frame.grid, config.grid, sizeof frame.grid);
    memcpy(frame.block, config.block, sizeof frame.block);
    char *start = memcpy(packed - sizeof frame, &frame, sizeof frame);
    return runner_post(kernel->module->runner, NULL, (Bytes){start, sizeof frame + kernel->argument_bytes});
}

kjit_status kjit_synchronize(kjit_module *module, int device, void *stream) {
    if (module->runner) return kjit_runner_synchronize(module->runner);
    if (device >= MAX_DEVICES) return fail(KJIT_ERROR_REQUEST, "there is no device %d", device);
    if (device < 0) TRY(module->api->current_device(&device));
    return module->api->wait_for_stream(device, stream);
}
