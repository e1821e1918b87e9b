// NVIDIA GPUs, through the driver API. Each device's work goes to its primary context, which is the one that PyTorch,
// CuPy and JAX use. The calling thread's own context is put back after each call.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/c/device/cuda_api.h"
#include "client/c/device/device.h"
#include "protocol/error.h"
#include "util/elf.h"

static const char DRIVER_NAME[] = "libcuda.so.1";

#define MEMBER(name, parameters) CUresult(*name) parameters; // NOLINT(bugprone-macro-parentheses)
static struct {
    CUDA_FUNCTIONS(MEMBER)
    CUDA_OPTIONAL_FUNCTIONS(MEMBER)
} driver;
static atomic_bool driver_is_open;
static char driver_problem[256];
static _Atomic(CUcontext) primary_contexts[MAX_DEVICES];

typedef struct Function {
    struct Function *next;
    struct Module *module;
    CUfunction handle;
    atomic_uint shared_allowed; // dynamic bytes that it may have without asking for more
    atomic_bool may_have_large_clusters;
} Function;

typedef struct Module {
    CUmodule handle;
    Function *functions;
    pid_t process;
    bool is_hopper_or_later;
    atomic_bool in_a_graph; // a graph may replay its kernels at any time, so it is never unloaded
} Module;

static void open_driver(void) {
    void *library = dlopen(DRIVER_NAME, RTLD_NOW | RTLD_LOCAL);
    bool complete = library;
#define RESOLVE(name, parameters) complete = complete && (*(void **)&driver.name = dlsym(library, #name));
    CUDA_FUNCTIONS(RESOLVE)
    if (!complete) snprintf(driver_problem, sizeof driver_problem, "%s", dlerror());
#define TRY_FOR(name, parameters) *(void **)&driver.name = complete ? dlsym(library, #name) : NULL;
    CUDA_OPTIONAL_FUNCTIONS(TRY_FOR)
    driver_is_open = complete;
}

static bool have_driver(void) {
    static pthread_once_t opened = PTHREAD_ONCE_INIT;
    pthread_once(&opened, open_driver);
    return driver_is_open;
}

static kjit_status check(CUresult result, const char *doing) {
    if (!result) return KJIT_OK;
    const char *name = NULL, *text = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &text);
    return fail(KJIT_ERROR_LAUNCH, "%s: %s (%s)", doing, text ? text : "the driver failed", name ? name : "unknown");
}

// A GPU's device file with no working driver is a fault, not a machine without a GPU.
static kjit_status initialise(void) {
    if (!have_driver())
        return fail(access("/dev/nvidiactl", F_OK) == 0 ? KJIT_ERROR_SYSTEM : KJIT_ERROR_NOT_FOUND,
                    "can't load the NVIDIA driver: %s", driver_problem);
    CUresult result = driver.cuInit(0);
    if (!result) return KJIT_OK;
    check(result, "can't start the NVIDIA driver");
    bool absent =
        result == CUDA_ERROR_NO_DEVICE || (result == CUDA_ERROR_STUB_LIBRARY && access("/dev/nvidiactl", F_OK) != 0);
    return absent ? KJIT_ERROR_NOT_FOUND : KJIT_ERROR_SYSTEM;
}

static CUresult target_of(CUdevice device, char target[TARGET_BYTES]) {
    int major = 0, minor = 0;
    CUresult result = driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (!result) result = driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    snprintf(target, TARGET_BYTES, "sm_%d%d", major, minor);
    return result;
}

static kjit_status cuda_detect(int ordinal, DeviceIdentity *identity) {
    TRY(initialise());
    CUdevice device;
    TRY(check(driver.cuDeviceGet(&device, ordinal), "can't find the GPU"));
    TRY(check(driver.cuDeviceGetName(identity->name, sizeof identity->name, device), "can't read the GPU's name"));
    return check(target_of(device, identity->target), "can't read the GPU's architecture");
}

static bool cuda_target_in_use(char target[TARGET_BYTES]) {
    void *loaded = driver_is_open ? NULL : dlopen(DRIVER_NAME, RTLD_NOW | RTLD_NOLOAD);
    if (loaded && have_driver()) dlclose(loaded);
    CUdevice device;
    return driver_is_open && !driver.cuCtxGetDevice(&device) && !target_of(device, target);
}

static kjit_status cuda_current_device(int *device) {
    if (driver_is_open && !driver.cuCtxGetDevice(device) && *device < MAX_DEVICES) return KJIT_OK;
    TRY(initialise());
    if (driver.cuCtxGetDevice(device) || *device >= MAX_DEVICES) *device = 0;
    return KJIT_OK;
}

static int cuda_device_of(const void *address) {
    int device;
    if (!have_driver()) return -1;
    return driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (uintptr_t)address) ? -1 : device;
}

typedef struct {
    bool is_needed;
    CUcontext context; // may be NULL
} Displaced;

// A thread with no context counts as being on the first GPU, so only that one's context may stay.
static kjit_status enter(int ordinal, Displaced *displaced) {
    CUcontext context = atomic_load_explicit(&primary_contexts[ordinal], memory_order_acquire), current = NULL;
    if (!context) {
        CUdevice device;
        if (initialise()) return KJIT_ERROR_LAUNCH;
        TRY(check(driver.cuDeviceGet(&device, ordinal), "can't find the GPU"));
        TRY(check(driver.cuDevicePrimaryCtxRetain(&context, device), "can't open the GPU"));
        primary_contexts[ordinal] = context;
    }
    driver.cuCtxGetCurrent(&current);
    *displaced = (Displaced){current != context && (current || ordinal), current};
    return current == context ? KJIT_OK : check(driver.cuCtxSetCurrent(context), "can't switch to the GPU");
}

static kjit_status leave(Displaced displaced, kjit_status status) {
    if (displaced.is_needed) driver.cuCtxSetCurrent(displaced.context);
    return status;
}

// Runs a statement that sets `status`, in the device's context and without disturbing a graph capture.
#define ON_DEVICE(device, statement)                                                                                   \
    Displaced displaced = {0};                                                                                         \
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;                                                         \
    kjit_status status = enter(device, &displaced);                                                                    \
    if (!status) {                                                                                                     \
        driver.cuThreadExchangeStreamCaptureMode(&mode);                                                               \
        statement;                                                                                                     \
        driver.cuThreadExchangeStreamCaptureMode(&mode);                                                               \
    }                                                                                                                  \
    leave(displaced, status)

static int attribute_of(int device, CUdevice_attribute attribute) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, attribute, device);
    return value;
}

static bool is_hopper_or_later(int device) {
    return attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
}

// Memory can be pinned only once the driver has started, and until then asking for its device fails.
static bool cuda_map_pinned(int device, const void *host, uint64_t *address) {
    CUdeviceptr mapped = 0;
    int owner = cuda_device_of(host);
    if (owner < 0 || owner >= MAX_DEVICES) return false;
    ON_DEVICE(device < 0 ? owner : device,
              driver.cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (uintptr_t)host));
    *address = mapped;
    return mapped;
}

// The type matters to copies that add, and the others go by size.
static CUtensorMapDataType tensor_map_type(kjit_dtype dtype) {
    switch (dtype) {
    case KJIT_INT16:
    case KJIT_UINT16: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case KJIT_INT32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case KJIT_UINT32: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    case KJIT_INT64: return CU_TENSOR_MAP_DATA_TYPE_INT64;
    case KJIT_UINT64:
    case KJIT_COMPLEX64: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    case KJIT_FLOAT16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case KJIT_BFLOAT16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case KJIT_FLOAT32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case KJIT_FLOAT64: return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    }
}

// The driver counts dimensions from the innermost, and takes no stride for that one.
static kjit_status encode_here(int device, const kjit_array *array, const kjit_tensor_layout *layout,
                               kjit_tensor_map *map) {
    if (!driver.cuTensorMapEncodeTiled || !is_hopper_or_later(device))
        return fail(KJIT_ERROR_LAUNCH,
                    "tensor map: TMA needs a GPU of sm_90 or later, and a driver for CUDA 12 or later");
    uint64_t shape[KJIT_TENSOR_MAP_MAX_RANK], strides[KJIT_TENSOR_MAP_MAX_RANK + 1] = {0};
    uint32_t box[KJIT_TENSOR_MAP_MAX_RANK], steps[KJIT_TENSOR_MAP_MAX_RANK] = {1, 1, 1, 1, 1};
    for (size_t i = 0, axis = layout->rank; axis--; i++)
        shape[i] = layout->shape[axis], strides[i] = (uint64_t)layout->strides[axis], box[i] = layout->box[axis];
    CUtensorMapSwizzle swizzle = layout->swizzle == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                 : layout->swizzle == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                 : layout->swizzle       ? CU_TENSOR_MAP_SWIZZLE_32B
                                                         : CU_TENSOR_MAP_SWIZZLE_NONE;
    CUtensorMap encoded;
    TRY(check(driver.cuTensorMapEncodeTiled(&encoded, tensor_map_type(array->dtype), (uint32_t)layout->rank,
                                            array->data, shape, strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                            swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
              "can't make the tensor map"));
    memcpy(map, &encoded, sizeof *map);
    return KJIT_OK;
}

static kjit_status cuda_encode_tensor_map(int device, const kjit_array *array, const kjit_tensor_layout *layout,
                                          kjit_tensor_map *map) {
    ON_DEVICE(device, status = encode_here(device, array, layout, map));
    return status;
}

static kjit_status load_here(int device, Bytes binary, const char *target, Module *module) {
    char actual[TARGET_BYTES];
    module->is_hopper_or_later = is_hopper_or_later(device);
    CUresult result = driver.cuModuleLoadData(&module->handle, binary.data);
    if (result != CUDA_ERROR_NO_BINARY_FOR_GPU || target_of(device, actual))
        return check(result, "can't load the module");
    return fail(KJIT_ERROR_LAUNCH, "the module was built for %s, but device %d is %s", target, device, actual);
}

static kjit_status cuda_load(int device, Bytes binary, const char *target, void **out) {
    ElfFile elf; // the driver takes no length, and trusts the image's own offsets
    bool is_ptx = binary.size > 2 && starts_with(binary.data, "//") && !binary.data[binary.size - 1];
    if (!is_ptx && !elf_open(&elf, binary.data, binary.size))
        return fail(KJIT_ERROR_REQUEST, "the binary is not a whole cubin");
    Module *module = calloc(1, sizeof *module);
    if (!module) return fail_no_memory();
    module->process = getpid();
    ON_DEVICE(device, status = load_here(device, binary, target, module));
    if (status)
        free(module);
    else
        *out = module;
    return status;
}

static void cuda_unload(int device, void *opaque) {
    Module *module = opaque;
    if (!module->in_a_graph && module->process == getpid()) {
        ON_DEVICE(device, driver.cuModuleUnload(module->handle));
    }
    for (Function *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    free(module);
}

static kjit_status cuda_function(int device, void *opaque, const char *symbol, void **out) {
    Module *module = opaque;
    CUfunction handle = NULL;
    ON_DEVICE(device,
              status = check(driver.cuModuleGetFunction(&handle, module->handle, symbol), "can't find the kernel"));
    if (status) return status;
    Function *function = malloc(sizeof *function);
    if (!function) return fail_no_memory();
    *function = (Function){module->functions, module, handle};
    *out = module->functions = function;
    return KJIT_OK;
}

static kjit_status cuda_variable(int device, void *opaque, const char *symbol, uint64_t *address, size_t *size) {
    const Module *module = opaque;
    CUdeviceptr found = 0;
    ON_DEVICE(device, status = check(driver.cuModuleGetGlobal_v2(&found, size, module->handle, symbol),
                                     "can't find the variable"));
    *address = found;
    return status;
}

// Static plus dynamic shared memory past 48 KiB needs an opt-in. Asking for all there is settles it for good.
static kjit_status allow_shared_memory(int device, Function *function, unsigned wanted) {
    int most = 0, fixed = 0, allowed = 0;
    driver.cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
    driver.cuFuncGetAttribute(&allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function->handle);
    TRY(check(driver.cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function->handle),
              "can't launch"));
    if (wanted > (unsigned)(most - fixed))
        return fail(KJIT_ERROR_LAUNCH, "%u bytes of dynamic shared memory and %d of static are more than this GPU's %d",
                    wanted, fixed, most);
    if (wanted > (unsigned)allowed) {
        allowed = most - fixed;
        TRY(check(driver.cuFuncSetAttribute(function->handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, allowed),
                  "can't raise the kernel's shared memory"));
    }
    function->shared_allowed = (unsigned)allowed;
    return KJIT_OK;
}

static int attribute_of_function(const Function *function, CUfunction_attribute attribute) {
    int value = 0;
    driver.cuFuncGetAttribute(&value, attribute, function->handle);
    return value;
}

static kjit_status explain_clusters(const Function *function, const kjit_launch_config *config) {
    const uint32_t *grid = config->grid, *given = config->cluster;
    unsigned x = (unsigned)attribute_of_function(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
             y = (unsigned)attribute_of_function(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
             z = (unsigned)attribute_of_function(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
    if (!x || !y || !z)
        return !given[0] && attribute_of_function(function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)
                   ? fail(KJIT_ERROR_LAUNCH, "it runs only in clusters: give their size")
                   : KJIT_OK;
    if (given[0] && (given[0] != x || given[1] != y || given[2] != z))
        return fail(KJIT_ERROR_LAUNCH, "its __cluster_dims__ are (%u, %u, %u), not (%u, %u, %u)", x, y, z, given[0],
                    given[1], given[2]);
    if (grid[0] % x || grid[1] % y || grid[2] % z)
        return fail(KJIT_ERROR_LAUNCH,
                    "the grid (%u, %u, %u) is not a whole number of its __cluster_dims__ (%u, %u, %u)", grid[0],
                    grid[1], grid[2], x, y, z);
    return KJIT_OK;
}

// The driver checks a launch, and says little. This finds the cause once it has refused.
static kjit_status explain(CUresult result, int device, const Function *function, const kjit_launch_config *config) {
    unsigned threads = config->block[0] * config->block[1] * config->block[2];
    int most = attribute_of_function(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), resident = 0;
    if (most && threads > (unsigned)most)
        return fail(KJIT_ERROR_LAUNCH, "its registers or launch bounds allow %d threads in a block, not %u", most,
                    threads);
    TRY(explain_clusters(function, config));
    if (result != CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE ||
        driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, function->handle, (int)threads,
                                                           config->shared_bytes))
        return check(result, "can't launch");
    return refuse_cooperative_grid(config, resident, attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

// Before sm_90 a dependent launch is an ordinary one, which waits for more than it must.
static CUresult launch_with_attributes(const Function *function, const kjit_launch_config *config, void **arguments) {
    const uint32_t *grid = config->grid, *block = config->block, *cluster = config->cluster;
    CUlaunchAttribute attributes[3];
    unsigned count = 0;
    if (cluster[0])
        attributes[count++] =
            (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {cluster[0], cluster[1], cluster[2]}};
    if (config->cooperative) attributes[count++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {1}};
    if (config->dependent && function->module->is_hopper_or_later)
        attributes[count++] = (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    CUlaunchConfig whole = {grid[0],        grid[1],    grid[2], block[0], block[1], block[2], config->shared_bytes,
                            config->stream, attributes, count};
    return driver.cuLaunchKernelEx(&whole, function->handle, arguments, NULL);
}

static kjit_status launch_here(int device, Function *function, const kjit_launch_config *config, void **arguments) {
    if (config->shared_bytes > atomic_load_explicit(&function->shared_allowed, memory_order_relaxed))
        TRY(allow_shared_memory(device, function, config->shared_bytes));
    CUstreamCaptureStatus capturing = 0;
    if (config->stream && !driver.cuStreamIsCapturing(config->stream, &capturing) && capturing)
        function->module->in_a_graph = true;
    const uint32_t *grid = config->grid, *block = config->block;
    if (!driver.cuLaunchKernelEx && (config->cluster[0] || config->cooperative || config->dependent))
        return fail(KJIT_ERROR_LAUNCH,
                    "cluster, cooperative and dependent launches need a driver for CUDA 12 or later");
    CUresult result = driver.cuLaunchKernelEx
                          ? launch_with_attributes(function, config, arguments)
                          : driver.cuLaunchKernel(function->handle, grid[0], grid[1], grid[2], block[0], block[1],
                                                  block[2], config->shared_bytes, config->stream, arguments, NULL);
    if (!result) return KJIT_OK;

    // A cluster of more than 8 blocks needs an opt-in.
    if (function->module->is_hopper_or_later && !atomic_exchange(&function->may_have_large_clusters, true) &&
        !driver.cuFuncSetAttribute(function->handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1))
        return launch_here(device, function, config, arguments);
    return explain(result, device, function, config);
}

static kjit_status cuda_launch(int device, void *function, const kjit_launch_config *config, void **arguments) {
    Displaced displaced = {0};
    TRY(enter(device, &displaced));
    return leave(displaced, launch_here(device, function, config, arguments));
}

static const char KERNEL_FAILED[] = "a kernel failed";

static kjit_status cuda_wait_for_stream(int device, void *stream) {
    ON_DEVICE(device, status = check(driver.cuStreamSynchronize(stream), KERNEL_FAILED));
    return status;
}

static kjit_status alloc_here(size_t size, uint64_t *zeroed) {
    CUdeviceptr address;
    TRY(check(driver.cuMemAlloc_v2(&address, size ? size : 1), "can't allocate"));
    kjit_status status = check(driver.cuMemsetD8_v2(address, 0, size), "can't clear new memory");
    if (status) driver.cuMemFree_v2(address);
    *zeroed = address;
    return status;
}

static kjit_status cuda_alloc(int device, size_t size, uint64_t *zeroed) {
    ON_DEVICE(device, status = alloc_here(size, zeroed));
    return status;
}

static void cuda_free(int device, uint64_t address) { ON_DEVICE(device, driver.cuMemFree_v2(address)); }

// A copy from pageable memory may return before it lands, and other streams wouldn't wait for it.
static kjit_status write_here(uint64_t address, const void *data, size_t size) {
    TRY(check(driver.cuCtxSynchronize(), KERNEL_FAILED));
    TRY(check(driver.cuMemcpyHtoD_v2(address, data, size), "can't copy to the GPU"));
    return check(driver.cuStreamSynchronize(NULL), "can't copy to the GPU");
}

static kjit_status cuda_write(int device, uint64_t address, const void *data, size_t size) {
    ON_DEVICE(device, status = write_here(address, data, size));
    return status;
}

static kjit_status read_here(uint64_t address, void *data, size_t size) {
    TRY(check(driver.cuCtxSynchronize(), KERNEL_FAILED));
    return check(driver.cuMemcpyDtoH_v2(data, address, size), "can't copy from the GPU");
}

static kjit_status cuda_read(int device, uint64_t address, void *data, size_t size) {
    ON_DEVICE(device, status = read_here(address, data, size));
    return status;
}

static kjit_status record_here(void **out) {
    CUevent event;
    TRY(check(driver.cuEventCreate(&event, 0), "can't make an event"));
    kjit_status status = check(driver.cuEventRecord(event, NULL), "can't record an event");
    if (status) driver.cuEventDestroy_v2(event);
    *out = event;
    return status;
}

static kjit_status cuda_record(int device, void **event) {
    ON_DEVICE(device, status = record_here(event));
    return status;
}

static kjit_status elapsed_here(CUevent start, CUevent end, double *milliseconds) {
    float time;
    TRY(check(driver.cuEventSynchronize(start), KERNEL_FAILED));
    TRY(check(driver.cuEventSynchronize(end), KERNEL_FAILED));
    TRY(check(driver.cuEventElapsedTime(&time, start, end), "can't time the events"));
    *milliseconds = time;
    return KJIT_OK;
}

static kjit_status cuda_elapsed(int device, void *start, void *end, double *milliseconds) {
    ON_DEVICE(device, status = elapsed_here(start, end, milliseconds));
    return status;
}

static void cuda_free_event(int device, void *event) { ON_DEVICE(device, driver.cuEventDestroy_v2(event)); }

const DeviceApi CUDA_DEVICE = {
    .target_prefix = "sm_",
    .memory = KJIT_MEMORY_CUDA,
    .detect = cuda_detect,
    .target_in_use = cuda_target_in_use,
    .current_device = cuda_current_device,
    .device_of = cuda_device_of,
    .map_pinned = cuda_map_pinned,
    .encode_tensor_map = cuda_encode_tensor_map,
    .load = cuda_load,
    .unload = cuda_unload,
    .function = cuda_function,
    .variable = cuda_variable,
    .launch = cuda_launch,
    .wait_for_stream = cuda_wait_for_stream,
    .alloc = cuda_alloc,
    .free = cuda_free,
    .write = cuda_write,
    .read = cuda_read,
    .record = cuda_record,
    .elapsed = cuda_elapsed,
    .free_event = cuda_free_event,
};
