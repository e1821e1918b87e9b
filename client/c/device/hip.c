// AMD GPUs, through HIP's module API. The calling thread's own device is put back after each call.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/c/device/device.h"
#include "client/c/device/hip_api.h"
#include "protocol/error.h"
#include "util/elf.h"

static const char *const LIBRARY_NAMES[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                            "libamdhip64.so.5"};
static const char DRIVER_FILE[] = "/dev/kfd", KERNEL_FAILED[] = "a kernel failed";

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MEMBER(name, parameters) hipError_t(*name) parameters;
#define TEXT_MEMBER(name, parameters) const char *(*name)parameters;
// NOLINTEND(bugprone-macro-parentheses)
static struct {
    HIP_FUNCTIONS(MEMBER)
    HIP_TEXT_FUNCTIONS(TEXT_MEMBER)
    HIP_COOPERATIVE_FUNCTIONS(MEMBER)
    size_t architecture_offset;
    bool is_open, can_cooperate;
    char problem[512];
} hip;

typedef struct Kernel {
    hipFunction_t handle;
    struct CodeObject *object;
    struct Kernel *next;
} Kernel;

typedef struct CodeObject {
    hipModule_t handle;
    Kernel *kernels;
    pid_t loader;
    atomic_bool is_captured; // a graph may replay its kernels at any time, so it is never unloaded
} CodeObject;

static void *open_any(const char *root, int mode) {
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT(LIBRARY_NAMES); i++) {
        if (!format_path(path, "%s%s%s", root, *root ? "/lib/" : "", LIBRARY_NAMES[i]) || (*root && !is_file(path)))
            continue;
        void *library = dlopen(path, RTLD_NOW | mode);
        if (library) return library;
        if (*root) snprintf(hip.problem, sizeof hip.problem, "%s", dlerror());
    }
    return NULL;
}

// The copy that the process has already comes first: streams and memory belong to it.
static void open_runtime(void) {
    const char *root = setting("ROCM_PATH");
    snprintf(hip.problem, sizeof hip.problem, "libamdhip64.so was not found: set ROCM_PATH to ROCm's folder");
    void *library = open_any("", RTLD_NOLOAD);
    if (!library) library = open_any(root ? root : "/opt/rocm", 0);
    if (!library && !root) library = open_any("", 0);
    if (!library) return;
    hip.is_open = true;
#define RESOLVE(name, parameters) hip.is_open = hip.is_open && (*(void **)&hip.name = dlsym(library, #name));
    HIP_FUNCTIONS(RESOLVE)
    HIP_TEXT_FUNCTIONS(RESOLVE)
    if (!hip.is_open) snprintf(hip.problem, sizeof hip.problem, "%s", dlerror());
    hip.can_cooperate = true;
#define TRY_FOR(name, parameters)                                                                                      \
    hip.can_cooperate = hip.can_cooperate && (*(void **)&hip.name = dlsym(library, #name));
    HIP_COOPERATIVE_FUNCTIONS(TRY_FOR)
    void *newer = dlsym(library, "hipGetDevicePropertiesR0600");
    if (newer) *(void **)&hip.hipGetDeviceProperties = newer;
    hip.architecture_offset = newer ? HIP_ARCHITECTURE_OFFSET_6 : HIP_ARCHITECTURE_OFFSET_5;
}

static kjit_status need_runtime(kjit_status otherwise) {
    static pthread_once_t opened = PTHREAD_ONCE_INIT;
    pthread_once(&opened, open_runtime);
    return hip.is_open ? KJIT_OK : fail(otherwise, "can't load the HIP runtime: %s", hip.problem);
}

// The runtime also keeps the error, where PyTorch would take it for its own.
static kjit_status check(hipError_t error, const char *doing) {
    if (!error) return KJIT_OK;
    hip.hipGetLastError();
    return fail(KJIT_ERROR_LAUNCH, "%s: %s (%s)", doing, hip.hipGetErrorString(error), hip.hipGetErrorName(error));
}

static kjit_status identify(int device, DeviceIdentity *out) {
    alignas(16) char properties[HIP_PROPERTIES_ROOM] = {0};
    TRY(check(hip.hipGetDeviceProperties((hipDeviceProp_t *)properties, device), "can't read the GPU's architecture"));
    snprintf(out->name, sizeof out->name, "%.*s", (int)sizeof out->name - 1, properties);
    snprintf(out->target, sizeof out->target, "%.*s", TARGET_BYTES - 1, properties + hip.architecture_offset);
    return KJIT_OK;
}

// Most machines with AMD graphics have no ROCm, and count as having no GPU.
static kjit_status hip_detect(int device, DeviceIdentity *out) {
    bool has_driver = access(DRIVER_FILE, F_OK) == 0;
    if (!has_driver && !setting("ROCM_PATH") && access("/dev/dxg", F_OK) != 0)
        return fail(KJIT_ERROR_NOT_FOUND, "there is no AMD GPU");
    TRY(need_runtime(has_driver && setting("ROCM_PATH") ? KJIT_ERROR_SYSTEM : KJIT_ERROR_NOT_FOUND));
    if (has_driver && access(DRIVER_FILE, R_OK | W_OK) != 0)
        return fail(KJIT_ERROR_SYSTEM, "can't open %s: the user must be in its group, render or video", DRIVER_FILE);
    int count = 0;
    hipError_t error = hip.hipGetDeviceCount(&count);
    if (error == hipErrorNoDevice || (!error && device >= count))
        return fail(KJIT_ERROR_NOT_FOUND, "there is no AMD GPU");
    TRY(check(error, "can't start the HIP runtime"));
    return identify(device, out);
}

static kjit_status hip_current_device(int *device) {
    TRY(need_runtime(KJIT_ERROR_SYSTEM));
    TRY(check(hip.hipGetDevice(device), "can't find an AMD GPU"));
    if (*device >= MAX_DEVICES) *device = 0;
    return KJIT_OK;
}

static int hip_device_of(const void *address) {
    int device = -1;
    if (need_runtime(KJIT_ERROR_SYSTEM) ||
        check(hip.hipPointerGetAttribute(&device, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (void *)address),
              "no device has it"))
        return -1;
    return device < 0 ? -1 : device;
}

static bool hip_map_pinned(int device, const void *host, uint64_t *address) {
    void *mapped = NULL;
    if (need_runtime(KJIT_ERROR_SYSTEM) ||
        check(hip.hipPointerGetAttribute((void *)&mapped, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, (void *)host),
              "it is not pinned"))
        return false;
    *address = (uintptr_t)mapped;
    return mapped;
}

typedef struct {
    int device, displaced;
    hipStreamCaptureMode mode;
} Visit;

// Until `leave`, calls go to the device and don't disturb a graph capture.
static kjit_status enter(int device, Visit *visit) {
    *visit = (Visit){device, device, hipStreamCaptureModeRelaxed};
    TRY(need_runtime(KJIT_ERROR_LAUNCH));
    TRY(check(hip.hipGetDevice(&visit->displaced), "can't find an AMD GPU"));
    if (visit->displaced != device) TRY(check(hip.hipSetDevice(device), "can't switch to the GPU"));
    hip.hipThreadExchangeStreamCaptureMode(&visit->mode);
    return KJIT_OK;
}

static kjit_status leave(Visit *visit, kjit_status status) {
    hip.hipThreadExchangeStreamCaptureMode(&visit->mode);
    if (visit->displaced != visit->device) hip.hipSetDevice(visit->displaced);
    return status;
}

static kjit_status hip_load(int device, Bytes binary, const char *target, void **out) {
    ElfFile elf; // the runtime takes no length
    if (!elf_open(&elf, binary.data, binary.size))
        return fail(KJIT_ERROR_REQUEST, "the binary is not a whole code object");
    Visit visit;
    hipModule_t handle;
    DeviceIdentity actual;
    TRY(enter(device, &visit));
    hipError_t error = hip.hipModuleLoadData(&handle, binary.data);
    kjit_status status = leave(&visit, check(error, "can't load the module"));
    if (error == hipErrorNoBinaryForGpu && !identify(device, &actual))
        return fail(KJIT_ERROR_LAUNCH, "the module was built for %s, but device %d is %s", target, device,
                    actual.target);
    if (status) return status;
    CodeObject *object = malloc(sizeof *object);
    if (!object) {
        hip.hipModuleUnload(handle);
        return fail_no_memory();
    }
    *object = (CodeObject){.handle = handle, .loader = getpid()};
    *out = object;
    return KJIT_OK;
}

// Unloading doesn't wait for the module's kernels.
static void hip_unload(int device, void *opaque) {
    CodeObject *object = opaque;
    Visit visit;
    if (!object->is_captured && object->loader == getpid() && !enter(device, &visit)) {
        kjit_status status = check(hip.hipDeviceSynchronize(), KERNEL_FAILED);
        leave(&visit, status ? status : check(hip.hipModuleUnload(object->handle), "can't unload the module"));
    }
    while (object->kernels) {
        Kernel *kernel = object->kernels;
        object->kernels = kernel->next;
        free(kernel);
    }
    free(object);
}

static kjit_status hip_function(int device, void *opaque, const char *symbol, void **out) {
    CodeObject *object = opaque;
    Visit visit;
    hipFunction_t handle;
    TRY(enter(device, &visit));
    TRY(leave(&visit, check(hip.hipModuleGetFunction(&handle, object->handle, symbol), "can't find the kernel")));
    Kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) return fail_no_memory();
    *kernel = (Kernel){handle, object, object->kernels};
    *out = object->kernels = kernel;
    return KJIT_OK;
}

static kjit_status hip_variable(int device, void *object, const char *symbol, uint64_t *address, size_t *size) {
    Visit visit;
    hipDeviceptr_t found = NULL;
    TRY(enter(device, &visit));
    hipError_t error = hip.hipModuleGetGlobal(&found, size, ((CodeObject *)object)->handle, symbol);
    *address = (uintptr_t)found;
    return leave(&visit, check(error, "can't find the variable"));
}

static kjit_status launch_cooperatively(int device, const Kernel *kernel, const kjit_launch_config *config,
                                        void **arguments) {
    if (!hip.can_cooperate) return fail(KJIT_ERROR_LAUNCH, "a cooperative launch needs ROCm 5.5 or later");
    const uint32_t *grid = config->grid, *block = config->block;
    hipError_t error =
        hip.hipModuleLaunchCooperativeKernel(kernel->handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                             config->shared_bytes, config->stream, arguments);
    kjit_status status = check(error, "can't launch");
    int resident, units;
    if (error != hipErrorCooperativeLaunchTooLarge ||
        hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
            &resident, kernel->handle, (int)(block[0] * block[1] * block[2]), config->shared_bytes) ||
        hip.hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device))
        return status;
    return refuse_cooperative_grid(config, resident, units);
}

// A dependent launch is an ordinary one, which waits for more than it must.
static kjit_status hip_launch(int device, void *function, const kjit_launch_config *config, void **arguments) {
    Kernel *kernel = function;
    const uint32_t *grid = config->grid, *block = config->block;
    if ((uint64_t)grid[0] * block[0] > UINT32_MAX)
        return fail(KJIT_ERROR_LAUNCH, "an AMD GPU runs fewer than 2^32 threads along x, not %u blocks of %u", grid[0],
                    block[0]);
    Visit visit;
    TRY(enter(device, &visit));
    hipStreamCaptureStatus capturing = 0;
    if (config->stream && !hip.hipStreamIsCapturing(config->stream, &capturing) && capturing)
        kernel->object->is_captured = true;
    if (config->cooperative) return leave(&visit, launch_cooperatively(device, kernel, config, arguments));
    return leave(&visit,
                 check(hip.hipModuleLaunchKernel(kernel->handle, grid[0], grid[1], grid[2], block[0], block[1],
                                                 block[2], config->shared_bytes, config->stream, arguments, NULL),
                       "can't launch"));
}

static kjit_status hip_wait_for_stream(int device, void *stream) {
    Visit visit;
    TRY(enter(device, &visit));
    return leave(&visit, check(hip.hipStreamSynchronize(stream), KERNEL_FAILED));
}

static kjit_status hip_alloc(int device, size_t size, uint64_t *zeroed) {
    Visit visit;
    void *memory = NULL;
    TRY(enter(device, &visit));
    hipError_t error = hip.hipMalloc(&memory, size ? size : 1);
    if (!error && (error = hip.hipMemset(memory, 0, size))) hip.hipFree(memory);
    *zeroed = (uintptr_t)memory;
    return leave(&visit, check(error, "can't allocate"));
}

static void hip_free(int device, uint64_t address) {
    Visit visit;
    if (!enter(device, &visit)) leave(&visit, check(hip.hipFree(pointer_to(address)), "can't free"));
}

static kjit_status copy(int device, void *to, const void *from, size_t size, hipMemcpyKind direction) {
    Visit visit;
    TRY(enter(device, &visit));
    kjit_status status = check(hip.hipDeviceSynchronize(), KERNEL_FAILED);
    return leave(&visit, status ? status : check(hip.hipMemcpy(to, from, size, direction), "can't copy"));
}

static kjit_status hip_write(int device, uint64_t address, const void *data, size_t size) {
    return copy(device, pointer_to(address), data, size, hipMemcpyHostToDevice);
}

static kjit_status hip_read(int device, uint64_t address, void *data, size_t size) {
    return copy(device, data, pointer_to(address), size, hipMemcpyDeviceToHost);
}

static kjit_status hip_record(int device, void **out) {
    Visit visit;
    hipEvent_t event = NULL;
    TRY(enter(device, &visit));
    hipError_t error = hip.hipEventCreate(&event);
    if (!error && (error = hip.hipEventRecord(event, NULL))) hip.hipEventDestroy(event);
    *out = event;
    return leave(&visit, check(error, "can't record an event"));
}

static kjit_status hip_elapsed(int device, void *start, void *end, double *milliseconds) {
    float time = 0;
    TRY(check(hip.hipEventSynchronize(start), KERNEL_FAILED));
    TRY(check(hip.hipEventSynchronize(end), KERNEL_FAILED));
    hipError_t error = hip.hipEventElapsedTime(&time, start, end);
    *milliseconds = time;
    return check(error, "can't time the events");
}

static void hip_free_event(int device, void *event) { check(hip.hipEventDestroy(event), "can't free an event"); }

const DeviceApi HIP_DEVICE = {
    .target_prefix = "gfx",
    .memory = KJIT_MEMORY_CUDA,
    .detect = hip_detect,
    .current_device = hip_current_device,
    .device_of = hip_device_of,
    .map_pinned = hip_map_pinned,
    .load = hip_load,
    .unload = hip_unload,
    .function = hip_function,
    .variable = hip_variable,
    .launch = hip_launch,
    .wait_for_stream = hip_wait_for_stream,
    .alloc = hip_alloc,
    .free = hip_free,
    .write = hip_write,
    .read = hip_read,
    .record = hip_record,
    .elapsed = hip_elapsed,
    .free_event = hip_free_event,
};
