// kjit nvcc, kjit c++ and kjit /path/to/compiler (docs/launcher.md). The daemon writes the compiler's files, or
// declines. Whatever is left to do is done by the real compiler, here, with this process's streams and limits.
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/shims.h"

enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

bool names_a_compiler(const char *word) {
    if (*word == '-') return false;
    return strchr(word, '/') || strstr(word, "++") || strstr(word, "gcc") ||
           starts_with_any(word, "nvcc clang hipcc") || equal(word, "cc");
}

static void leave_shims(void) {
    char *search = setting("PATH") && is_in_shims(setting("PATH")) ? strdup(setting("PATH")) : NULL;
    if (!search) return;
    remove_shims(search);
    setenv("PATH", search, true);
    free(search);
}

static int fail_to_run(const char *program, int error) {
    complain("can't run %s: %s", program, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
}

// A shim comes back here with the real compiler's path.
static int become_compiler(char **words) {
    if (!is_in_shims(words[0])) setenv(INSIDE_COMPILER, "1", true);
    execvp(words[0], words);
    return fail_to_run(words[0], errno);
}

// A variable that is not UTF-8 can't be sent. It may be left out unless a compiler reads it.
static bool add_variables(json_t *variables) {
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        char *name = (*entry)[length] ? strndup(*entry, length) : NULL;
        bool is_lost = name && json_object_set_new(variables, name, json_string(*entry + length + 1)) != 0 &&
                       (ends_with(name, "PATH") || ends_with(name, "FLAGS") || starts_with_any(name, "NVCC_ KJIT_"));
        free(name);
        if (is_lost) return false;
    }
    return true;
}

// NULL when the command can't be put in JSON. The caller frees it.
static char *request_for(char **words) {
    mode_t mask = umask(0);
    umask(mask);
    json_t *request = json_pack("{s:s,s:[],s:{},s:i}", "op", "compiler", "command", "env", "umask", (int)mask);
    bool is_whole = add_variables(json_object_get(request, "env"));
    for (; is_whole && *words; words++)
        is_whole = json_array_append_new(json_object_get(request, "command"), json_string(*words)) == 0;
    char *text = is_whole ? json_dumps(request, JSON_COMPACT) : NULL;
    json_decref(request);
    return text;
}

// A build goes on without the daemon, so a failure only gets a line.
static json_t *ask_for_files(char **words) {
    char *request = request_for(words), *text = NULL;
    if (request && kjit_request(request, &text) != KJIT_OK)
        complain("going on without the cache: %s", kjit_error_message());
    json_t *reply = text ? json_loads(text, 0, NULL) : NULL;
    free(request);
    free(text);
    return reply;
}

static int run_link(const json_t *command) {
    char **words = (char **)calloc(json_array_size(command) + 1, sizeof *words);
    if (!words) return complain("out of memory");
    for (size_t i = 0; string_at(command, i); i++) words[i] = (char *)string_at(command, i);
    setenv(INSIDE_COMPILER, "1", true);
    pid_t child;
    int status = 0, error = posix_spawn(&child, string_at(command, 0), NULL, NULL, words, environ);
    free((void *)words);
    if (error) return fail_to_run(string_at(command, 0), error);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

// One write, so that the lines of several processes don't mix. The file is gone once `kjit run` has ended.
static void tell_kjit_run(const json_t *reply, int status, double seconds) {
    int fd = setting("KJIT_RUN_RECORD") ? open(setting("KJIT_RUN_RECORD"), O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0) return;
    json_t *build = json_pack("{s:b,s:f,s:O*}", "hit", !status && get_flag(reply, "cache_hit"), "seconds", seconds,
                              "routes", status ? NULL : json_object_get(reply, "routes"));
    char *line = json_dumps(build, JSON_COMPACT);
    if (line) write_all(fd, line, strlen(line));
    free(line);
    json_decref(build);
    close(fd);
}

int launch_compiler(char **words) {
    leave_shims();
    bool is_query = !words[1] || (!words[2] && *words[1] == '-'); // such as --version, which needs no daemon
    if (is_query || is_in_shims(words[0]) || setting(INSIDE_COMPILER)) return become_compiler(words);
    double start = monotonic_seconds();
    json_t *reply = ask_for_files(words);
    if (!reply || get_string(reply, "declined")) {
        json_decref(reply);
        return become_compiler(words);
    }
    fputs(get_string_or(reply, "stdout", ""), stdout);
    fflush(stdout);
    fputs(get_string_or(reply, "stderr", ""), stderr);
    int status = (int)get_integer(reply, "status");
    if (json_object_get(reply, "link")) {
        status = run_link(json_object_get(reply, "link"));
        remove_tree(get_string(reply, "objects"));
    }
    tell_kjit_run(reply, status, monotonic_seconds() - start);
    json_decref(reply);
    return status;
}
