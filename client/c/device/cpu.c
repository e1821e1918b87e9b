// The host's processors as a device. A module is a shared library, and a launch returns when its kernel has run.
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/c/device/cpu_checks.h"
#include "client/c/device/cpu_pool.h"
#include "client/c/device/device.h"
#include "protocol/error.h"
#include "util/clock.h"
#include "util/elf.h"

enum { ALLOCATION_ALIGNMENT = 256 }; // as cudaMalloc gives

typedef struct Function {
    CpuLibrary *library;
    kjit_cpu_entry *entry;
    struct Function *next;
} Function;

typedef struct {
    CpuLibrary library;
    ElfFile elf;
    Function *functions;
} Module;

static kjit_status cpu_detect(int device, DeviceIdentity *identity) {
    *identity = (DeviceIdentity){"cpu", "cpu"};
    FILE *facts = fopen("/proc/cpuinfo", "re");
    if (!facts) return KJIT_OK;
    for (char line[512]; fgets(line, sizeof line, facts);)
        if (sscanf(line, "model name : %255[^\n]", identity->name) == 1) break;
    fclose(facts);
    return KJIT_OK;
}

static kjit_status cpu_current_device(int *device) {
    *device = 0;
    return KJIT_OK;
}

static int cpu_device_of(const void *address) { return 0; }

// dlopen returns an earlier library of the same name, and descriptors are reused. So each load spells its path in a
// new way, by writing a count in binary as "./" and "/".
static void *open_from_memory(int fd) {
    static _Atomic uint64_t loads;
    char path[192];
    char *end = path + sprintf(path, "/proc/%d/fd/", (int)getpid());
    for (uint64_t count = ++loads; count; count >>= 1) end = stpcpy(end, count & 1 ? "./" : "/");
    sprintf(end, "%d", fd);

    // Linking with -ffast-math, -Ofast or -mpc32 adds start-up code that changes the loading thread's arithmetic.
    fenv_t arithmetic;
    fegetenv(&arithmetic);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&arithmetic);
    return library;
}

static void close_library(CpuLibrary *library) {
    dlclose(library->handle);
    if (library->fd >= 0) close(library->fd);
    free_allocations(library);
}

static void measure_segments(const ElfFile *elf, CpuLibrary *library) {
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, elf->image + elf->header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_LOAD) library->image_bytes = segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_TLS) library->thread_local_bytes = segment.p_memsz;
    }
}

static bool mentions(Bytes binary, const char *name) {
    return memmem(binary.data, binary.size, name, strlen(name) + 1);
}

static kjit_status cpu_load(int device, Bytes binary, const char *target, void **out) {
    Module module = {0};
    if (!elf_open(&module.elf, binary.data, binary.size))
        return fail(KJIT_ERROR_REQUEST, "the binary is not a whole library");
    if (mentions(binary, "__asan_init") && !dlsym(RTLD_DEFAULT, "__asan_init")) // loaded now, it would end the process
        return fail(KJIT_ERROR_LAUNCH, "the module uses AddressSanitizer, which must be in the launching process from "
                                       "its start: run it with LD_PRELOAD=$(c++ -print-file-name=libasan.so)");
    int fd = memory_file("kjit-module", binary.data, binary.size);
    if (fd < 0) return fail(KJIT_ERROR_SYSTEM, "can't load the module: %s", strerror(errno));
    CpuLibrary *library = &module.library;
    library->handle = open_from_memory(fd);
    library->fd = library->handle && mentions(binary, ".debug_line") ? fd : -1;
    if (library->fd < 0) close(fd);
    if (!library->handle) return fail(KJIT_ERROR_LAUNCH, "can't load the module: %s", dlerror());
    struct link_map *map;
    *out = dlinfo(library->handle, RTLD_DI_LINKMAP, &map) == 0 ? malloc(sizeof module) : NULL;
    if (!*out) {
        close_library(library);
        return fail_no_memory();
    }
    library->base = map->l_addr;
    measure_segments(&module.elf, library);
    memcpy(*out, &module, sizeof module);
    return KJIT_OK;
}

static void cpu_unload(int device, void *opaque) {
    Module *module = opaque;
    close_library(&module->library);
    for (Function *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    free(module);
}

// Reads the full symbol table, since dlsym can't see what is static.
static kjit_status cpu_variable(int device, void *opaque, const char *name, uint64_t *address, size_t *size) {
    const Module *module = opaque;
    for (size_t i = 0; i < elf_symbol_count(&module->elf); i++) {
        Elf64_Sym symbol;
        if (!equal(elf_symbol(&module->elf, i, &symbol), name) || symbol.st_shndx == SHN_UNDEF) continue;
        *address = module->library.base + symbol.st_value;
        *size = symbol.st_size;
        return KJIT_OK;
    }
    return fail(KJIT_ERROR_NOT_FOUND, "the binary has no symbol %s", name);
}

static kjit_status cpu_function(int device, void *opaque, const char *symbol, void **out) {
    Module *module = opaque;
    uint64_t address = 0;
    size_t size;
    TRY(cpu_variable(device, module, symbol, &address, &size));
    Function *function = malloc(sizeof *function);
    if (!function) return fail_no_memory();
    *function = (Function){&module->library, (kjit_cpu_entry *)pointer_to(address), module->functions};
    *out = module->functions = function;
    return KJIT_OK;
}

static kjit_status cpu_launch(int device, void *opaque, const kjit_launch_config *config, void **arguments) {
    const Function *function = opaque;
    if (config->shared_bytes > KJIT_CPU_SHARED_BYTES)
        return fail(KJIT_ERROR_LAUNCH, "%u bytes of dynamic shared memory are more than the %d that cpu has",
                    config->shared_bytes, KJIT_CPU_SHARED_BYTES);
    return run_grid(&(CpuLaunch){function->library, function->entry, config, arguments});
}

static kjit_status cpu_wait_for_stream(int device, void *stream) { return KJIT_OK; }

// A mapping comes zeroed and aligned. Its size is kept before the caller's part.
static kjit_status cpu_alloc(int device, size_t size, uint64_t *zeroed) {
    size_t total = size + ALLOCATION_ALIGNMENT;
    char *mapping = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return fail(KJIT_ERROR_LAUNCH, "can't allocate %zu bytes: %s", size, strerror(errno));
    memcpy(mapping, &total, sizeof total);
    *zeroed = (uintptr_t)mapping + ALLOCATION_ALIGNMENT;
    return KJIT_OK;
}

static void cpu_free(int device, uint64_t address) {
    size_t *mapping = pointer_to(address - ALLOCATION_ALIGNMENT);
    munmap(mapping, *mapping);
}

static kjit_status cpu_write(int device, uint64_t address, const void *data, size_t size) {
    if (size) memcpy(pointer_to(address), data, size);
    return KJIT_OK;
}

static kjit_status cpu_read(int device, uint64_t address, void *data, size_t size) {
    if (size) memcpy(data, pointer_to(address), size);
    return KJIT_OK;
}

static kjit_status cpu_record(int device, void **event) {
    double *time = malloc(sizeof *time);
    if (!time) return fail_no_memory();
    *time = monotonic_seconds();
    *event = time;
    return KJIT_OK;
}

static kjit_status cpu_elapsed(int device, void *start, void *end, double *milliseconds) {
    *milliseconds = 1e3 * (*(double *)end - *(double *)start);
    return KJIT_OK;
}

static void cpu_free_event(int device, void *event) { free(event); }

const DeviceApi CPU_DEVICE = {
    .target_prefix = "cpu",
    .memory = KJIT_MEMORY_HOST,
    .detect = cpu_detect,
    .current_device = cpu_current_device,
    .device_of = cpu_device_of,
    .load = cpu_load,
    .unload = cpu_unload,
    .function = cpu_function,
    .variable = cpu_variable,
    .launch = cpu_launch,
    .wait_for_stream = cpu_wait_for_stream,
    .alloc = cpu_alloc,
    .free = cpu_free,
    .write = cpu_write,
    .read = cpu_read,
    .record = cpu_record,
    .elapsed = cpu_elapsed,
    .free_event = cpu_free_event,
};
