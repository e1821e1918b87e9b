#include <stdalign.h>

#include "client/c/module.h"
#include "client/c/runner.h"
#include "protocol/error.h"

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
    return KJIT_OK;
}

kjit_status launch_packed(kjit_kernel *kernel, int device, const kjit_launch_config *config, char *arguments) {
    if (!config->grid[0]) return KJIT_OK;
    const DeviceApi *api = kernel->module->api;
    void *function, *pointers[kernel->parameter_count + 1];
    for (size_t i = 0; i < kernel->parameter_count; i++) pointers[i] = arguments + kernel->offsets[i];
    kjit_status status = device < 0 ? api->current_device(&device) : KJIT_OK;
    if (!status) status = kernel_function(kernel, device, &function);
    if (!status) status = api->launch(device, function, config, pointers);
    return status ? fail(KJIT_ERROR_LAUNCH, "%s: %s", kernel->name, kjit_error_message()) : KJIT_OK;
}

kjit_status kjit_launch(kjit_kernel *kernel, const kjit_launch_config *wanted, const kjit_arg *args, size_t count) {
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
