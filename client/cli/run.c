// kjit run. The command runs in a child, so that this process can report on its builds when it ends. Every process
// below it appends a line of JSON for each build to the file that KJIT_RUN_RECORD names.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "util/files.h"

static const char *const ROUTES[] = {"lean", "full", "exact"};

static void print_summary(FILE *record) {
    long long builds = 0, hits = 0, failures = 0, files[COUNT(ROUTES)] = {0};
    double seconds = 0;
    for (json_t *build; (build = json_loadf(record, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(build)) {
        const json_t *routes = json_object_get(build, "routes");
        builds++;
        hits += get_flag(build, "hit");
        failures += !routes;
        seconds += get_number(build, "seconds");
        for (size_t i = 0; string_at(routes, i); i++)
            for (size_t route = 0; route < COUNT(ROUTES); route++)
                files[route] += equal(string_at(routes, i), ROUTES[route]);
    }
    fprintf(stderr,
            "kjit: %lld build%s (%lld hit%s, %lld failed) in %.1f s; files by route: %lld %s, %lld %s, %lld %s\n",
            builds, builds == 1 ? "" : "s", hits, hits == 1 ? "" : "s", failures, seconds, files[0], ROUTES[0],
            files[1], ROUTES[1], files[2], ROUTES[2]);
}

// A terminal's signals reach the child by themselves, and one that the child sends to its own group has too.
static int wait_and_pass_signals_on(pid_t child, const sigset_t *watched) {
    int status = 0;
    for (siginfo_t info; waitpid(child, &status, WNOHANG) == 0;)
        if (sigwaitinfo(watched, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL &&
            info.si_pid != child)
            kill(child, info.si_signo);
    return status;
}

// Our caller should see the end that the command met. Its core dump is the one worth having.
static int end_as(int status) {
    if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

// For the progress of builds whose output a program such as pip hides. The name is gone once this process is.
static void name_terminal(void) {
    char path[PATH_MAX];
    if (isatty(STDERR_FILENO) && format_path(path, "/proc/%d/fd/%d", (int)getpid(), STDERR_FILENO))
        setenv("KJIT_RUN_TERMINAL", path, true);
}

int run_program(const Invocation *call) {
    static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    char **words = call->operands, path[PATH_MAX];
    if (equal(*words, "--lazy")) {
        setenv("KJIT_LAZY", "1", true);
        if (!*++words) {
            complain("expected a command after --lazy");
            return EXIT_USAGE;
        }
    }
    format_path(path, "%s/kjit-run-XXXXXX",
                setting("TMPDIR") && *setting("TMPDIR") == '/' ? setting("TMPDIR") : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    FILE *record = fd < 0 ? NULL : fdopen(fd, "r");
    if (!record || setenv("KJIT_RUN_RECORD", path, true) != 0) {
        complain("can't write %s (%s), so there will be no summary", path, strerror(errno));
        return exec_python("kjit._commands.run", NULL, words);
    }
    name_terminal();
    sigset_t watched, before;
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT(signals); i++) sigaddset(&watched, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &before);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(exec_python("kjit._commands.run", NULL, words));
    }
    int status = child < 0 ? W_EXITCODE(complain("can't start a process: %s", strerror(errno)), 0)
                           : wait_and_pass_signals_on(child, &watched);
    unlink(path);
    print_summary(record);
    fclose(record);
    return end_as(status);
}
