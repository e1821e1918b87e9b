#include "cache/remote/libraries.h"

#include <dlfcn.h>
#include <pthread.h>

LibraryFunctions store_api;

typedef struct {
    const char *name;
    void *member;
} Function;

static bool start_sodium(void *handle) { return store_api.sodium_init() >= 0; }
static bool start_curl(void *handle) { return store_api.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK; }

static bool start_hiredis(void *handle) {
    store_api.has_hiredis_1 = dlsym(handle, "redisConnectWithOptions");
    return true;
}

#define FUNCTION(result, name, parameters) {#name, &store_api.name},
static const struct {
    const char *name, *files[8];
    Function functions[12];
    bool (*start)(void *handle); // optional
} LIBRARIES[] = {
    [LIBRARY_SODIUM] = {"libsodium",
                        {"libsodium.so.26", "libsodium.so.23"},
                        {SODIUM_FUNCTIONS(FUNCTION)},
                        start_sodium},
    [LIBRARY_ZSTD] = {"libzstd", {"libzstd.so.1"}, {ZSTD_FUNCTIONS(FUNCTION)}},
    [LIBRARY_CURL] = {"libcurl", {"libcurl.so.4", "libcurl-gnutls.so.4"}, {CURL_FUNCTIONS(FUNCTION)}, start_curl},
    [LIBRARY_HIREDIS] = {"libhiredis",
                         {"libhiredis.so.1", "libhiredis.so.1.3.0", "libhiredis.so.1.1.0", "libhiredis.so.1.0.0",
                          "libhiredis.so.0.14"},
                         {HIREDIS_FUNCTIONS(FUNCTION)},
                         start_hiredis},
};

static bool load(Library library, Problem *problem) {
    const char *name = LIBRARIES[library].name;
    void *handle = NULL;
    for (const char *const *file = LIBRARIES[library].files; !handle && *file; file++)
        handle = dlopen(*file, RTLD_LAZY);
    if (!handle) return set_problem(problem, "%s is not installed", name);
    for (const Function *function = LIBRARIES[library].functions; function->name; function++) {
        void *address = dlsym(handle, function->name);
        if (!address) return set_problem(problem, "this %s has no %s", name, function->name);
        memcpy(function->member, &address, sizeof address);
    }
    return !LIBRARIES[library].start || LIBRARIES[library].start(handle) ||
           set_problem(problem, "%s did not start", name);
}

// A failure is not remembered: the user may install the library while the daemon runs.
bool open_library(Library library, Problem *problem) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_open[COUNT(LIBRARIES)];
    pthread_mutex_lock(&lock);
    bool succeeded = is_open[library] = is_open[library] || load(library, problem);
    pthread_mutex_unlock(&lock);
    return succeeded;
}
