// Stands in for libamdhip64.so on a machine with two GPUs, whose memory is the host's. It runs no kernel. It writes
// each call that matters to the file that lies beside it, as a line of JSON.
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/c/device/hip_api.h"

#define DECLARE(name, parameters) hipError_t name parameters;
HIP_FUNCTIONS(DECLARE)
HIP_COOPERATIVE_FUNCTIONS(DECLARE)

enum { INVALID_VALUE = 1, ILLEGAL_ADDRESS = 700, CAPTURING_STREAM = 0xca, FAULTY_GRID = 666, EVENT_BYTES = 8 };
static const char *const ARCHITECTURES[] = {"gfx942:sramecc+:xnack-", "gfx1100"};
static const unsigned char MACHINES[] = {0x4c, 0x41}; // as a code object's ELF flags give them
static int current;
static hipError_t fault;
static float variable[4];

static hipError_t record(const char *call, const char *format, ...) {
    Dl_info self;
    char path[4096];
    dladdr(ARCHITECTURES, &self);
    snprintf(path, sizeof path, "%s.calls", self.dli_fname);
    FILE *file = fopen(path, "a");
    if (!file) return INVALID_VALUE;
    va_list arguments;
    va_start(arguments, format);
    fprintf(file, "[\"%s\", %d, [", call, current);
    vfprintf(file, format, arguments);
    fputs("]]\n", file);
    va_end(arguments);
    return fclose(file) ? INVALID_VALUE : 0;
}

static hipError_t describe(char *properties, int device, int offset) {
    snprintf(properties, 256, "Stand-in %d", device);
    snprintf(properties + offset, 256, "%s", ARCHITECTURES[device]);
    return 0;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *out, int device) {
    return describe((char *)out, device, HIP_ARCHITECTURE_OFFSET_5);
}
hipError_t hipGetDevicePropertiesR0600(char *out, int device) {
    return describe(out, device, HIP_ARCHITECTURE_OFFSET_6);
}

hipError_t hipGetDeviceCount(int *count) {
    const char *visible = getenv("HIP_VISIBLE_DEVICES");
    *count = 2;
    return !visible ? 0 : strcmp(visible, "broken") == 0 ? INVALID_VALUE : hipErrorNoDevice;
}

hipError_t hipGetDevice(int *device) { return *device = current, 0; }
hipError_t hipSetDevice(int device) { return current = device, 0; }
hipError_t hipPointerGetAttribute(void *device, hipPointer_attribute what, void *address) {
    return what == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? *(int *)device = 1, 0 : INVALID_VALUE;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    enum { FLAGS_OFFSET = 48 };
    *module = (hipModule_t)image;
    return ((const unsigned char *)image)[FLAGS_OFFSET] == MACHINES[current] ? record("load", " ")
                                                                             : hipErrorNoBinaryForGpu;
}

hipError_t hipModuleUnload(hipModule_t module) { return record("unload", " "); }

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    *function = (hipFunction_t)name;
    return 0;
}

hipError_t hipModuleGetGlobal(void **address, size_t *size, hipModule_t module, const char *name) {
    *address = variable;
    *size = sizeof variable;
    return record("variable", "\"%s\"", name);
}

// Every kernel of the tests takes (float *, float, long).
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **arguments,
                                 void **extra) {
    if (gx == FAULTY_GRID) fault = ILLEGAL_ADDRESS;
    return extra ? INVALID_VALUE
                 : record("launch", "\"%s\", [%u, %u, %u], [%u, %u, %u], %u, %zu, %zu, %g, %ld", (const char *)function,
                          gx, gy, gz, bx, by, bz, shared, (size_t)stream, *(size_t *)arguments[0],
                          *(float *)arguments[1], *(long *)arguments[2]);
}

// Two blocks fit on each of three units.
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                            unsigned by, unsigned bz, unsigned shared, hipStream_t stream,
                                            void **arguments) {
    return gx * gy * gz > 6 ? hipErrorCooperativeLaunchTooLarge : record("cooperative launch", "%u, %u", gx, bx);
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, hipFunction_t function, int threads,
                                                              size_t shared) {
    return *blocks = 2, 0;
}
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) { return *value = 3, 0; }

hipError_t hipDeviceSynchronize(void) { return fault; }
hipError_t hipStreamSynchronize(hipStream_t stream) { return fault; }
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    return *status = (size_t)stream == CAPTURING_STREAM, 0;
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) { return 0; }
hipError_t hipMalloc(void **memory, size_t size) { return *memory = malloc(size), record("malloc", "%zu", size); }
hipError_t hipFree(void *memory) { return free(memory), record("free", " "); }
hipError_t hipMemset(void *memory, int value, size_t size) { return memset(memory, value, size), 0; }
hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    return memcpy(to, from, size), record("copy", "%zu, %u", size, kind);
}
hipError_t hipEventCreate(hipEvent_t *event) { return *event = calloc(1, EVENT_BYTES), 0; }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    static float clock;
    *(float *)event = clock += 1.5F;
    return 0;
}

hipError_t hipEventSynchronize(hipEvent_t event) { return fault; }
hipError_t hipEventElapsedTime(float *time, hipEvent_t start, hipEvent_t end) {
    return *time = *(float *)end - *(float *)start, 0;
}
hipError_t hipEventDestroy(hipEvent_t event) { return free(event), 0; }
hipError_t hipGetLastError(void) { return 0; }
const char *hipGetErrorName(hipError_t error) {
    return error == ILLEGAL_ADDRESS ? "hipErrorIllegalAddress" : "hipErrorInvalidValue";
}
const char *hipGetErrorString(hipError_t error) { return "it went wrong"; }
