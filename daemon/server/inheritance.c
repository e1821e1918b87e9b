#include "daemon/server/inheritance.h"

#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/support/text.h"

static void reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static void lift_soft_limits(void) {
    static const struct {
        int resource;
        rlim_t wanted;
    } limits[] = {{RLIMIT_NOFILE, 65536},     {RLIMIT_CPU, RLIM_INFINITY},  {RLIMIT_FSIZE, RLIM_INFINITY},
                  {RLIMIT_AS, RLIM_INFINITY}, {RLIMIT_DATA, RLIM_INFINITY}, {RLIMIT_NPROC, RLIM_INFINITY}};
    for (size_t i = 0; i < COUNT(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) != 0) continue;
        limit.rlim_cur = limit.rlim_max < limits[i].wanted ? limit.rlim_max : limits[i].wanted;
        setrlimit(limits[i].resource, &limit);
    }
}

// The client may be pinned to one core. The kernel keeps us within the cores of our job or container.
static void use_all_cores(void) {
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static int lies_in(struct dl_phdr_info *library, size_t size, void *folder) {
    return path_below(library->dlpi_name, folder) != NULL;
}

// Our own processes need the folders that our libraries came from, and no others.
static void narrow_library_path(void) {
    char *value = getenv("LD_LIBRARY_PATH");
    if (!value) return;
    Arena arena = {0};
    Strings given = strings_split(&arena, value, ':'), needed = {0};
    EACH(folder, given) {
        const char *real = real_path(&arena, *folder);
        if (real && dl_iterate_phdr(lies_in, (void *)*folder)) ADD(&arena, &needed, real);
    }
    memset(value, 0, strlen(value));
    if (needed.count)
        setenv("LD_LIBRARY_PATH", strings_join(&arena, needed, ":"), true);
    else
        unsetenv("LD_LIBRARY_PATH");
    arena_free(&arena);
}

void disown_parent(void) {
    closefrom(STDERR_FILENO + 1);
    reset_signals();
    lift_soft_limits();
    use_all_cores();
    narrow_library_path();
}
