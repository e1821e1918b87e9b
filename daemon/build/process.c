#include "daemon/build/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/build/admission/queue.h"
#include "daemon/build/timeline/stopwatch.h"
#include "daemon/build/workspace.h"
#include "daemon/support/compiler_messages.h"
#include "util/clock.h"
#include "util/older_glibc.h"
#include "util/shims.h"

enum { MAX_OUTPUT_BYTES = 2 << 20, ATTEMPTS = 3 };

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

const char *find_program(Task *task, const char *name) {
    return find_program_on(task, client_variable(task, "PATH"), name);
}

const char *find_program_on(Task *task, const char *search, const char *name) {
    if (strchr(name, '/')) search = ".";
    Strings folders = strings_split(task->arena, search ? search : DEFAULT_PATH, ':');
    EACH(folder, folders) {
        const char *path = absolute_path(task->arena, client_path(task, *folder), name);
        if (access(path, X_OK) == 0 && is_file(path)) return path;
    }
    return NULL;
}

Strings environment_with(Task *task, Strings overrides) {
    Strings entries = {0}, given = client_environment(task);
    strings_extend(task->arena, &entries, overrides);
    EACH(entry, given) {
        bool overridden = false;
        EACH(override, overrides) overridden |= !strncmp(*entry, *override, strcspn(*override, "=") + 1);
        if (!overridden) ADD(task->arena, &entries, *entry);
    }
    return entries;
}

Strings own_environment(Task *task) {
    Strings overrides = {0}, libraries = strings_split(task->arena, client_variable(task, "LD_LIBRARY_PATH"), ':');
    EACH(folder, libraries) *folder = client_path(task, *folder);
    strings_extend(task->arena, &libraries, strings_split(task->arena, setting("LD_LIBRARY_PATH"), ':'));
    ADD(task->arena, &overrides,
        arena_format(task->arena, "LD_LIBRARY_PATH=%s", strings_join(task->arena, libraries, ":")));
    for (char **entry = environ; *entry; entry++)
        if (strstr(*entry, "SAN_OPTIONS=")) ADD(task->arena, &overrides, *entry);
    return environment_with(task, overrides);
}

int spawn_process(const Command *command, Strings environment, int channel, int channel_as, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, channel_as);
    if (channel_as == STDOUT_FILENO) posix_spawn_file_actions_adddup2(&actions, channel, STDERR_FILENO);
    if (command->output) posix_spawn_file_actions_adddup2(&actions, command->output, STDOUT_FILENO);
    if (command->lifeline) posix_spawn_file_actions_adddup2(&actions, command->lifeline, command->lifeline);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    const char *folder = command->folder && is_folder(command->folder) ? command->folder : NULL;
    int error = spawn_in_folder(pid, folder, &actions, &attributes, (char *const *)command->arguments.items,
                                (char *const *)environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int reap(pid_t pid, double *processor_seconds) {
    int status = 0;
    struct rusage usage = {0};
    while (wait4(pid, &status, 0, &usage) < 0 && errno == EINTR) continue;
    *processor_seconds = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                         (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    return status;
}

int end_process(pid_t pid) {
    kill(-pid, SIGKILL);
    return reap(pid, &(double){0});
}

static Watch watch_for(Task *task, int seconds) { return (Watch){task, monotonic_seconds() + seconds, seconds}; }

Watch watch_compiler(Task *task) { return watch_for(task, task->request->timeout_seconds); }

// A query is about the machine, so a short KJIT_TIMEOUT, which is meant for the user's source, doesn't cut it off.
static Watch watch_command(Task *task, const Command *command) {
    enum { QUERY_SECONDS = 120 };
    int seconds = task->request->timeout_seconds;
    return watch_for(task, !command->megabytes && seconds < QUERY_SECONDS ? QUERY_SECONDS : seconds);
}

bool should_give_up(void *opaque) {
    Watch *watch = opaque;
    if (monotonic_seconds() < watch->deadline) return is_cancelled(watch->task);
    return !task_fail(watch->task, KJIT_ERROR_SYSTEM, "the compiler was stopped after %d s; KJIT_TIMEOUT allows longer",
                      watch->seconds);
}

// Leaves the process to be reaped, so that its id stays ours.
static siginfo_t peek_at_end(pid_t pid) {
    siginfo_t info = {0};
    waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return info;
}

static bool has_exited(pid_t pid) { return peek_at_end(pid).si_pid; }
static bool was_killed(pid_t pid) { return peek_at_end(pid).si_code != CLD_EXITED; }

// A compiler wrapper may leave a server behind that holds the pipe, so the end of the process counts too.
static bool collect_output(Watch watch, Stopwatch *stopwatch, int pipe, Text *text) {
    for (char chunk[8192]; !should_give_up(&watch);) {
        glance(stopwatch);
        bool exited = has_exited(stopwatch->pid);
        if (poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, exited ? 0 : 100) <= 0) {
            if (exited) return true;
            continue;
        }
        ssize_t got = read(pipe, chunk, sizeof chunk);
        if (got == 0 && exited) return true;
        if (got == 0) usleep(100);
        if (got > 0 && text->size < MAX_OUTPUT_BYTES) text_add_bytes(text, chunk, (size_t)got);
    }
    return false;
}

// The group holds one end of a pipe and the daemon the other. If the daemon dies, the kernel tells the group by
// SIGKILL.
static void tie_to_daemon(int lifeline, pid_t group) {
    fcntl(lifeline, F_SETOWN, -group);
    fcntl(lifeline, F_SETSIG, SIGKILL);
    fcntl(lifeline, F_SETFL, O_ASYNC);
}

static void close_pipe(const int ends[2]) {
    for (int i = 0; i < 2; i++)
        if (ends[i] >= 0) close(ends[i]);
}

static bool run_once(Task *task, Command command, Output *output, int *status) {
    const char *program = command.arguments.items[0];
    Strings overrides = {0}; // diagnostics are parsed, and temporary files must go when a compiler is killed
    if (!command.keeps_locale) ADD(task->arena, &overrides, "LC_ALL=C");
    ADD(task->arena, &overrides, arena_format(task->arena, "TMPDIR=%s", work_folder(task)), INSIDE_COMPILER "=1");
    if (!client_variable(task, "PATH")) ADD(task->arena, &overrides, "PATH=" DEFAULT_PATH);
    strings_extend(task->arena, &overrides, command.variables);
    Strings environment = equal(program, OWN_PROGRAM) ? own_environment(task) : environment_with(task, overrides);
    int ends[2] = {-1, -1}, lifeline[2] = {-1, -1};
    pid_t pid = 0;
    int error = pipe2(ends, O_CLOEXEC) != 0 || pipe2(lifeline, O_CLOEXEC) != 0 ? errno : 0;
    command.lifeline = lifeline[0];
    if (!error) error = spawn_process(&command, environment, ends[1], STDOUT_FILENO, &pid);
    if (!error) tie_to_daemon(lifeline[0], pid);
    if (ends[1] >= 0) close(ends[1]);
    Text text = text_new(task->arena);
    Stopwatch stopwatch = error ? (Stopwatch){0} : start_stopwatch(task, command.arguments, pid);
    bool finished = error ? task_fail(task, KJIT_ERROR_SYSTEM, "can't run %s: %s", program, strerror(error))
                          : collect_output(watch_command(task, &command), &stopwatch, ends[0], &text);
    if (!error) {
        double processor_seconds;
        if (!finished || was_killed(pid)) kill(-pid, SIGKILL);
        *status = reap(pid, &processor_seconds);
        stop_stopwatch(&stopwatch, processor_seconds);
        fcntl(lifeline[0], F_SETFL, 0); // a wrapper's server may live on
    }
    if (ends[0] >= 0) close(ends[0]);
    close_pipe(lifeline);
    *output = (Output){finished && *status == 0, text.data, WEXITSTATUS(*status)};
    return finished;
}

bool run_command(Task *task, const Command *given, Output *output) {
    Command command = *given;
    if (!command.folder) command.folder = client_folder(task);
    Ticket ticket;
    if (!(command.megabytes ? queue_enter(task, command.megabytes, &ticket) : may_wait(task))) return false;
    int status = 0;
    bool ran = true, killed = true;
    for (int attempt = 0; ran && killed && attempt < ATTEMPTS; attempt++) {
        ran = run_once(task, command, output, &status);
        killed = WIFSIGNALED(status) || (status && compiler_says(output->text, SAYS_KILLED));
    }
    if (command.megabytes) queue_leave(&ticket);
    if (!ran || !WIFSIGNALED(status)) return ran;
    task_fail(task, KJIT_ERROR_SYSTEM, "%s died %d times: %s", command.arguments.items[0], ATTEMPTS,
              strsignal(WTERMSIG(status)));
    task->failure.is_crash = true;
    return false;
}
