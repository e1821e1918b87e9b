// Preloaded in place of the CUDA runtime's registration and launches. It runs no kernel, and prints what each call
// would have reached: the kernel's symbol, a copy of its module, and how often it was registered.
#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_DEVICE_FUNCTION = 98, MAJOR_VERSION = 75, FATBIN_MAGIC = 0xba55ed50 };

typedef struct {
    int magic, version;
    const char *image;
} FatbinWrapper;

typedef struct Kernel {
    struct Kernel *earlier;
    const void *stub;
    const char *name;
    const FatbinWrapper *module;
} Kernel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Kernel *latest;

// NOLINTBEGIN(bugprone-reserved-identifier): the runtime's own names
const void *__cudaRegisterFatBinary(const FatbinWrapper *wrapper) { return wrapper; }
void __cudaRegisterFatBinaryEnd(const void *module) {}
void __cudaUnregisterFatBinary(const void *module) {}
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }

void __cudaRegisterFunction(const FatbinWrapper *module, const void *stub, const char *unused, const char *name) {
    Kernel *kernel = malloc(sizeof *kernel);
    pthread_mutex_lock(&lock);
    *kernel = (Kernel){latest, stub, name, module};
    latest = kernel;
    pthread_mutex_unlock(&lock);
}

void __cudaRegisterVar(const FatbinWrapper *module, const void *shadow, const char *unused, const char *name) {
    __cudaRegisterFunction(module, shadow, unused, name);
}

static size_t size_of(const char *image) {
    const Elf64_Ehdr *cubin = (const Elf64_Ehdr *)image;
    if (*(const unsigned *)image == FATBIN_MAGIC) return 16 + ((const size_t *)image)[1];
    size_t sections = cubin->e_shoff + (size_t)cubin->e_shnum * cubin->e_shentsize,
           segments = cubin->e_phoff + (size_t)cubin->e_phnum * cubin->e_phentsize;
    return sections > segments ? sections : segments;
}

// The module is saved in the folder that MODULES names, under its address.
static int reach(const char *call, const void *stub) {
    pthread_mutex_lock(&lock);
    const Kernel *found = NULL;
    int registrations = 0;
    for (const Kernel *kernel = latest; kernel; kernel = kernel->earlier) {
        if (kernel->stub == stub) found = kernel, registrations++;
    }
    if (found) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%p", getenv("MODULES"), (const void *)found->module->image);
        FILE *file = fopen(path, "wb");
        fwrite(found->module->image, 1, size_of(found->module->image), file);
        fclose(file);
        printf("reached %s %s %s %d\n", call, found->name, path, registrations);
        fflush(stdout);
    }
    pthread_mutex_unlock(&lock);
    return found ? 0 : INVALID_DEVICE_FUNCTION;
}

int __cudaGetKernel(const void **handle, const void *stub) { return *handle = stub, 0; }
int __cudaLaunchKernel(const void *stub) { return reach("launch", stub); }
// NOLINTEND(bugprone-reserved-identifier)

// GPUS lists the compute capabilities of those that there seem to be, two digits and a space for each.
static const char *gpus(void) {
    const char *listed = getenv("GPUS");
    return listed ? listed : "";
}
int cudaGetDeviceCount(int *count) { return *count = (int)(strlen(gpus()) + 1) / 3, 0; }
int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = gpus()[3 * device + attribute - MAJOR_VERSION] - '0', 0;
}

int cudaMemcpyToSymbol(const void *shadow) { return reach("variable", shadow); }
int cudaGraphAddKernelNode(void *node, void *graph, void *after, size_t count, const void *const *kernel) {
    return reach("node", *kernel);
}
int cudaGraphNodeSetParams(void *node, const void *const *settings) { return reach("node", settings[2]); }
int cudaLaunchKernel(const void *stub) { return reach("launch", stub); }
int cudaLaunchKernel_ptsz(const void *stub) { return reach("launch", stub); }
int cudaLaunchKernelExC(const void *settings, const void *stub) { return reach("launch", stub); }
int cudaFuncSetAttribute(const void *stub) { return reach("attribute", stub); }
int cudaFuncGetAttributes(void *out, const void *stub) { return reach("attribute", stub); }
int cudaFuncGetParamCount(const void *stub) { return reach("attribute", stub); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(void *out, const void *stub) {
    return reach("occupancy", stub);
}
