// Stands in for libcuda.so.1 on a machine with two GPUs of sm_120. It runs no kernel, and prints each call that
// matters. The test adds the functions that only have to succeed.
#include <stdio.h>
#include <string.h>

#include "client/c/device/cuda_api.h"

static char contexts[2];
static _Thread_local CUcontext current;

static int current_device(void) { return (int)((char *)current - contexts); }

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return *context = (CUcontext)&contexts[device], 0;
}
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = current, 0; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, 0; }
CUresult cuCtxGetDevice(CUdevice *device) { return current ? *device = current_device(), 0 : 1; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    return *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 12 : 0, 0;
}

// Every address is on the second GPU.
CUresult cuPointerGetAttribute(void *device, CUpointer_attribute attribute, CUdeviceptr address) {
    return *(int *)device = 1, 0;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    printf("launch on %d\n", current_device());
    for (unsigned i = 0; i < config->numAttrs; i++)
        printf("attribute %u is %u\n", config->attrs[i].id, config->attrs[i].value[0]);
    return 0;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, uint32_t rank, void *address,
                                const uint64_t *shape, const uint64_t *strides, const uint32_t *box,
                                const uint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    memset(map, 0, sizeof *map);
    return printf("map of type %u: %lu by %lu, stride %lu, box %u by %u, swizzle %u\n", type, shape[0], shape[1],
                  strides[0], box[0], box[1], swizzle) < 0;
}
