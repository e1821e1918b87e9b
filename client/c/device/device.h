// The device half of a backend. The same code serves launches in the caller's process and in a runner.
#pragma once

#include "include/kjit.h"
#include "util/files.h"

enum { MAX_DEVICES = 64, TARGET_BYTES = 64 };

typedef struct {
    char target[TARGET_BYTES], name[256];
} DeviceIdentity;

// `device` is a number below MAX_DEVICES. A table opens its vendor's library when it is first used.
typedef struct {
    const char *target_prefix;
    kjit_memory memory;

    // KJIT_ERROR_NOT_FOUND when the machine has no such device. Initialises the driver, which breaks a later fork.
    kjit_status (*detect)(int device, DeviceIdentity *identity);
    bool (*target_in_use)(char target[TARGET_BYTES]); // optional; initialises nothing
    kjit_status (*current_device)(int *device);
    int (*device_of)(const void *address); // -1 when it is in no device's memory

    // Optional: the address at which a device, or with -1 the current one, sees pinned or managed host memory.
    bool (*map_pinned)(int device, const void *host, uint64_t *address);

    // Optional. The layout has been checked, and has all its strides.
    kjit_status (*encode_tensor_map)(int device, const kjit_array *array, const kjit_tensor_layout *layout,
                                     kjit_tensor_map *map);

    kjit_status (*load)(int device, Bytes binary, const char *target, void **module); // the binary outlives the module
    void (*unload)(int device, void *module);
    kjit_status (*function)(int device, void *module, const char *symbol, void **function); // owned by the module
    kjit_status (*variable)(int device, void *module, const char *symbol, uint64_t *address, size_t *size);
    kjit_status (*launch)(int device, void *function, const kjit_launch_config *config, void **arguments);
    kjit_status (*wait_for_stream)(int device, void *stream);

    // Copies wait for earlier launches.
    kjit_status (*alloc)(int device, size_t size, uint64_t *zeroed);
    void (*free)(int device, uint64_t address);
    kjit_status (*write)(int device, uint64_t address, const void *data, size_t size);
    kjit_status (*read)(int device, uint64_t address, void *data, size_t size);

    kjit_status (*record)(int device, void **event);
    kjit_status (*elapsed)(int device, void *start, void *end, double *milliseconds);
    void (*free_event)(int device, void *event);
} DeviceApi;

extern const DeviceApi CUDA_DEVICE, HIP_DEVICE, CPU_DEVICE;
extern const DeviceApi *const DEVICE_APIS[]; // in order of preference, then NULL

const DeviceApi *device_api_for(const char *target); // or NULL

// The failure of a cooperative launch whose blocks don't all fit on the device at once.
kjit_status refuse_cooperative_grid(const kjit_launch_config *config, int blocks_on_each, int multiprocessors);

// The target of the GPU that this thread is already using, if any.
bool target_in_use(char target[TARGET_BYTES]);

// NOLINTNEXTLINE(performance-no-int-to-ptr)
static inline void *pointer_to(uint64_t address) { return (void *)(uintptr_t)address; }
