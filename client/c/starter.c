#include "client/c/starter.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/error.h"
#include "util/files.h"

static char library_folder[PATH_MAX];

// Resolved at load, since the library may have been found by a path relative to the working folder.
__attribute__((constructor)) static void find_library_folder(void) {
    Dl_info library;
    if (dladdr(library_folder, &library) && realpath(library.dli_fname, library_folder))
        *strrchr(library_folder, '/') = '\0';
}

static bool find_program(char *path) {
    return (format_path(path, "%s/../bin/kjitd", library_folder) && is_file(path)) ||
           (format_path(path, "%s/../../bin/kjitd", library_folder) && is_file(path));
}

// The daemon gets only what it needs to load and to know when to leave. Each request brings the rest.
static void inherited_variables(char **variables, size_t capacity) {
    size_t count = 0;
    for (char **entry = environ; entry && *entry && count + 1 < capacity; entry++)
        if (word_in_list(*entry, strcspn(*entry, "="), "LD_LIBRARY_PATH KJIT_IDLE_SECONDS ASAN_OPTIONS UBSAN_OPTIONS"))
            variables[count++] = *entry;
    variables[count] = NULL;
}

static int spawn(const char *program, const Location *location, int complaints, pid_t *pid) {
    char *variables[8];
    inherited_variables(variables, COUNT(variables));
    char *arguments[] = {(char *)program, "serve", (char *)location->cache, (char *)location->socket.sun_path, NULL};
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return error;
    error = posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    if (!error) error = posix_spawn(pid, program, &actions, NULL, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

kjit_status start_daemon(const Location *location) {
    char program[PATH_MAX], complaint[1024];
    if (!find_program(program)) return fail(KJIT_ERROR_SYSTEM, "kjitd is missing from %s/../bin", library_folder);
    int complaints = memory_file("kjitd-start", "", 0);
    pid_t pid = 0;
    int error = complaints < 0 ? errno : spawn(program, location, complaints, &pid);
    if (error) {
        if (complaints >= 0) close(complaints);
        return fail(KJIT_ERROR_SYSTEM, "can't run %s: %s", program, strerror(error));
    }
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
    ssize_t length = pread(complaints, complaint, sizeof complaint, 0);
    close(complaints);
    if (!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) return KJIT_OK; // the caller tries again
    return fail(KJIT_ERROR_SYSTEM, "the daemon did not start: %.*s", length > 0 ? (int)length - 1 : 0, complaint);
}
