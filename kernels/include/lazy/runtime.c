// Linked into every lazy object. It holds back the registration of kernels and variables, so a launch that escapes it
// fails aloud. When the CUDA runtime is about to be given one's address, it gets a module from kjit and registers that.
//
// Everything here is weak and hidden: a library of many lazy objects has one copy, and shares it with no other library.
// The lock is never held while kjit works.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "interface.h"

#define SHARED __attribute__((weak, visibility("hidden")))
#define HOOK(name) __asm__(KJIT_HOOK_PREFIX #name) SHARED

// Before glibc 2.34 these are in libdl, which the CUDA runtime loads but the user's link may not name.
#pragma weak dladdr
#pragma weak dlopen
#pragma weak dlsym

// NOLINTBEGIN(bugprone-reserved-identifier): the CUDA runtime's own names
void **__cudaRegisterFatBinary(const void *wrapper);
void __cudaRegisterFatBinaryEnd(void **module);
void __cudaUnregisterFatBinary(void **module);
void __cudaRegisterFunction(void **module, const void *address, const char *, const char *name, int thread_limit,
                            void *, void *, void *, void *, void *);
void __cudaRegisterVar(void **module, const void *address, const char *, const char *name, int is_extern, size_t size,
                       int is_constant, int is_global);
// NOLINTEND(bugprone-reserved-identifier)
int cudaGetDeviceCount(int *count);
int cudaDeviceGetAttribute(int *value, int attribute, int device);
int cudaRuntimeGetVersion(int *version);
void throw_runtime_error(const char *message) __asm__("_ZSt21__throw_runtime_errorPKc") __attribute__((weak));

enum { MAJOR_VERSION = 75, MINOR_VERSION = 76, FATBIN_WRAPPER_MAGIC = 0x466243b1, MOST_KINDS_OF_GPU = 8 };

typedef struct File {
    const KjitRecipeHead *recipe;
    struct Symbol *symbols;
} File;

typedef struct Symbol {
    const void *address;
    const char *name;
    File *file;
    struct Symbol *next;
    bool is_variable;
    int is_extern, is_constant, is_global;
    size_t size;
} Symbol;

// The CUDA runtime keeps pointers into the reply.
typedef struct Module {
    struct {
        int magic, version;
        const void *image, *unused;
    } wrapper;
    void **handle;
    KjitReplyHead *reply;
    struct Module *next;
} Module;

struct {
    pthread_mutex_t lock;
    void *waiting; // a tree of the symbols that are not registered yet
    Module *modules;
    bool knows_of_forks;
} state HOOK(state) = {PTHREAD_MUTEX_INITIALIZER};

static void lock(void) { pthread_mutex_lock(&state.lock); }
static void unlock(void) { pthread_mutex_unlock(&state.lock); }

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (memory) return memory;
    fputs("kjit: out of memory\n", stderr);
    abort();
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const Symbol *)a)->address, second = (uintptr_t)((const Symbol *)b)->address;
    return (first > second) - (first < second);
}

static Symbol *find_waiting(const void *address) {
    Symbol **found = (Symbol **)tfind(&(Symbol){.address = address}, &state.waiting, by_address);
    return found ? *found : NULL;
}

static bool stop_waiting(Symbol *symbol) {
    return find_waiting(symbol->address) == symbol && tdelete(symbol, &state.waiting, by_address) != symbol;
}

// ---- In place of the registration that nvcc writes ----

File *start_file(const KjitRecipeHead *const *recipe) HOOK(__cudaRegisterFatBinary);
File *start_file(const KjitRecipeHead *const *recipe) {
    File *file = allocate(sizeof *file);
    file->recipe = *recipe;
    lock();
    if (!state.knows_of_forks) state.knows_of_forks = pthread_atfork(lock, unlock, unlock) == 0;
    unlock();
    return file;
}

// Of two files that have the same instance, the first supplies it.
static void hold_back(Symbol given) {
    Symbol *symbol = allocate(sizeof *symbol);
    *symbol = given;
    lock();
    symbol->next = symbol->file->symbols;
    symbol->file->symbols = symbol;
    tsearch(symbol, &state.waiting, by_address);
    unlock();
}

void add_kernel(File *file, const void *address, const char *unused, const char *name) HOOK(__cudaRegisterFunction);
void add_kernel(File *file, const void *address, const char *unused, const char *name) {
    hold_back((Symbol){.address = address, .name = name, .file = file});
}

void add_variable(File *file, const void *address, const char *unused, const char *name, int is_extern, size_t size,
                  int is_constant, int is_global) HOOK(__cudaRegisterVar);
void add_variable(File *file, const void *address, const char *unused, const char *name, int is_extern, size_t size,
                  int is_constant, int is_global) {
    hold_back((Symbol){.address = address,
                       .name = name,
                       .file = file,
                       .is_variable = true,
                       .is_extern = is_extern,
                       .is_constant = is_constant,
                       .is_global = is_global,
                       .size = size});
}

void finish_file(File *file) HOOK(__cudaRegisterFatBinaryEnd);
void finish_file(File *file) {}

// Its memory stays, as a thread may still be at a first use while the process ends.
void forget_file(File *file) HOOK(__cudaUnregisterFatBinary);
void forget_file(File *file) {
    lock();
    for (Symbol *symbol = file->symbols; symbol; symbol = symbol->next) stop_waiting(symbol);
    unlock();
}

// ---- Asking kjit ----

typedef struct {
    char names[MOST_KINDS_OF_GPU][16];
    int count;
} Gpus;

// A kernel is registered once for the process, so its module must suit every GPU there.
static Gpus visible_gpus(void) {
    Gpus gpus = {.count = 0};
    int devices = 0, major, minor;
    if (cudaGetDeviceCount(&devices) != 0) return gpus;
    for (int device = 0; device < devices && gpus.count < MOST_KINDS_OF_GPU; device++) {
        if (cudaDeviceGetAttribute(&major, MAJOR_VERSION, device) ||
            cudaDeviceGetAttribute(&minor, MINOR_VERSION, device))
            continue;
        snprintf(gpus.names[gpus.count], sizeof *gpus.names, "sm_%d%d", major, minor);
        int same = 0;
        while (strcmp(gpus.names[same], gpus.names[gpus.count]) != 0) same++;
        gpus.count += same == gpus.count;
    }
    return gpus;
}

// Its number is above those of the standard streams, even in a process that has closed them.
static int memory_file(void) {
    enum { CLOSES_ON_EXEC = 1 };
    int low = (int)syscall(SYS_memfd_create, "kjit", CLOSES_ON_EXEC);
    int fd = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (low >= 0) close(low);
    return fd;
}

// Returns an errno. The exit status is not needed, and a process that ignores SIGCHLD wouldn't get it.
static int run_kjit(const Symbol *symbol, int input, int output) {
    Gpus gpus = visible_gpus();
    char *arguments[3 + MOST_KINDS_OF_GPU + 1] = {"kjit", "first-use", (char *)symbol->name};
    for (int i = 0; i < gpus.count; i++) arguments[3 + i] = gpus.names[i];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const char *builder = (const char *)(symbol->file->recipe + 1);
    pid_t child;
    int error = posix_spawnp(&child, access(builder, X_OK) == 0 ? builder : "kjit", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    return error;
}

static KjitReplyHead *read_reply(int output) {
    off_t size = lseek(output, 0, SEEK_END);
    if (size <= (off_t)sizeof(KjitReplyHead)) return NULL;
    KjitReplyHead *reply = allocate((size_t)size + 1);
    if (pread(output, reply, (size_t)size, 0) == size && reply->size == (uint64_t)size) return reply;
    free(reply);
    return NULL;
}

// NULL, with `error` set or 0, if kjit gave no answer.
static KjitReplyHead *ask_kjit(const Symbol *symbol, int *error) {
    const KjitRecipeHead *recipe = symbol->file->recipe;
    int input = memory_file(), output = memory_file();
    bool is_written = input >= 0 && output >= 0 && pwrite(input, recipe, recipe->size, 0) == (ssize_t)recipe->size;
    *error = is_written ? run_kjit(symbol, input, output) : errno;
    KjitReplyHead *reply = is_written && !*error ? read_reply(output) : NULL;
    if (input >= 0) close(input);
    if (output >= 0) close(output);
    return reply;
}

// ---- A first use ----

static void unregister_modules(void) {
    lock();
    for (Module *module; (module = state.modules);) {
        state.modules = module->next;
        __cudaUnregisterFatBinary(module->handle);
        free(module->reply);
        free(module);
    }
    unlock();
}

static void register_symbol(void **module, const Symbol *symbol, const char *name) {
    if (symbol->is_variable)
        __cudaRegisterVar(module, symbol->address, name, name, symbol->is_extern, symbol->size, symbol->is_constant,
                          symbol->is_global);
    else
        __cudaRegisterFunction(module, symbol->address, name, name, -1, NULL, NULL, NULL, NULL, NULL);
}

static const char *after(const char *string) { return string + strlen(string) + 1; }

// The CUDA runtime arranges its own end at its first registration. Ours is arranged later, and so comes before that.
static void register_module(const File *file, KjitReplyHead *reply) {
    Module *module = allocate(sizeof *module);
    *module = (Module){.wrapper = {FATBIN_WRAPPER_MAGIC, 1, (const char *)reply + reply->module_offset},
                       .reply = reply,
                       .next = state.modules};
    module->handle = __cudaRegisterFatBinary(&module->wrapper);
    for (const char *known = (const char *)(reply + 1); *known; known = after(after(known)))
        for (Symbol *symbol = file->symbols; symbol; symbol = symbol->next)
            if (strcmp(symbol->name, known) == 0 && stop_waiting(symbol))
                register_symbol(module->handle, symbol, after(known));
    __cudaRegisterFatBinaryEnd(module->handle);
    if (!state.modules) atexit(unregister_modules);
    state.modules = module;
}

static void release(char **message) { free(*message); }

// Without an exception, the call goes on to the CUDA runtime, which refuses the address that it doesn't know.
static void report_failure(const Symbol *symbol, KjitReplyHead *reply, int error) {
    const char *why = reply ? (const char *)(reply + 1)
                      : error == ENOENT
                          ? "kjit is not installed, or not on the PATH: install it with `pip install kjit`"
                      : error ? strerror(error)
                              : "kjit ended without an answer";
    __attribute__((cleanup(release))) char *message = NULL;
    if (asprintf(&message, "kjit can't compile a kernel at its first use:\n%s", why) < 0) abort();
    free(reply);
    if (symbol->file->recipe->raises && throw_runtime_error) throw_runtime_error(message);
    fprintf(stderr, "%s\n", message);
}

static void make_ready(const void *address) {
    lock();
    const Symbol *symbol = find_waiting(address);
    unlock();
    if (!symbol) return;
    int error;
    KjitReplyHead *reply = ask_kjit(symbol, &error);
    if (!reply || !reply->module_offset) {
        report_failure(symbol, reply, error);
        return;
    }
    lock();
    if (find_waiting(address) == symbol)
        register_module(symbol->file, reply);
    else
        free(reply); // another thread was quicker
    unlock();
}

// ---- In place of the runtime's calls ----

static const void *itself(const void *argument) { return argument; }
static const void *first_member(const void *argument) { return argument ? *(const void *const *)argument : NULL; }

static const void *node_kernel(const void *argument) {
    enum { KERNEL_NODE = 0 };
    const struct {
        int type, reserved[3];
        const void *kernel;
    } *node = argument;
    return node && node->type == KERNEL_NODE ? node->kernel : NULL;
}

static bool has_edge_data(void) {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    return version >= 13000;
}

// A preloaded library may stand before the runtime. So may a runtime of another release, which is not ours to call.
static void *find_in_shared_runtime(const char *name) {
    void *first = dlsym(RTLD_DEFAULT, name);
    Dl_info found, ours;
    if (first && dladdr(first, &found) && !strstr(found.dli_fname, "libcudart")) return first;
    void *library =
        dladdr((void *)cudaRuntimeGetVersion, &ours) ? dlopen(ours.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return library ? dlsym(library, name) : first;
}

// Every argument of those calls is passed as words are, in registers and then on the stack, and none has more words
// than this. So one signature hands any of them on.
#define WORDS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j
typedef int Call(WORDS);

static Call *real_call(Call **known, const char *name, Call *linked, Call *hook) {
    Call *real = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!real) real = linked != hook ? linked : (Call *)find_in_shared_runtime(name);
    __atomic_store_n(known, real, __ATOMIC_RELAXED);
    return real;
}

// Each hook also bears the runtime's own name, so that it gets the calls of the link's other objects too. A static
// runtime's function takes that name from it, and is then the one to call.
enum { NOT_SUPPORTED = 801 };
#define DEFINE_HOOK(name, place, address_in)                                                                           \
    Call hook_##name HOOK(name), name SHARED __attribute__((alias(KJIT_HOOK_PREFIX #name)));                           \
    int hook_##name(WORDS) {                                                                                           \
        static Call *known;                                                                                            \
        const void *words[] = {a, b, c, d, e, f};                                                                      \
        make_ready(address_in(words[place]));                                                                          \
        Call *real = real_call(&known, #name, name, hook_##name);                                                      \
        return real ? real(a, b, c, d, e, f, g, h, i, j) : NOT_SUPPORTED;                                              \
    }
KJIT_SYMBOL_CALLS(DEFINE_HOOK)
