#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "build_id.h"
#include "cache/remote/plugin.h"

const StorePlugin *store_plugin;

static bool load(Problem *problem) {
    char program[PATH_MAX], path[PATH_MAX];
    if (!realpath("/proc/self/exe", program) || !format_path(path, "%s/../lib/kjit/stores.so", dirname(program)))
        return set_problem(problem, "kjit's own files have gone: run `kjit daemon stop`");
    if (access(path, F_OK) != 0)
        return set_problem(problem, "this kjit was built without its plugin for stores: install a wheel, or build it "
                                    "again with the headers of libcurl, hiredis, libsodium and zstd");
    void *handle = dlopen(path, RTLD_NOW);
    const StorePlugin *plugin = handle ? dlsym(handle, "kjit_store_plugin") : NULL;
    if (!plugin) set_problem(problem, "kjit's plugin for stores can't be opened: %s", dlerror());
    if (plugin && !equal(plugin->build_id, KJIT_BUILD_ID))
        set_problem(problem, "kjit's plugin for stores is from another build than the daemon");
    else if (plugin && plugin->start())
        store_plugin = plugin;
    else if (plugin)
        return set_problem(problem, "libcurl or libsodium did not start");
    if (handle && !store_plugin) dlclose(handle);
    return store_plugin;
}

// A failure is not remembered: the user may install a library while the daemon runs.
bool open_store_plugin(Problem *problem) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool is_open = store_plugin || load(problem);
    pthread_mutex_unlock(&lock);
    return is_open;
}
