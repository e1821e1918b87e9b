#include "daemon/runner/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/build/process.h"
#include "daemon/build/workers.h"
#include "protocol/error.h"

typedef struct Runner {
    uv_process_t process;
    LIST_ENTRY(Runner) link;
    int client;
} Runner;

static LIST_HEAD(, Runner) runners;

static bool at_once(void *unused) { return true; }

static void tell_client(int client, const char *what, const char *why) {
    Arena arena = {0};
    json_t *reply = arena_json(&arena, error_reply(KJIT_ERROR_LAUNCH, arena_format(&arena, "%s: %s", what, why), NULL));
    json_object_set_new(reply, "fatal", json_true());
    frame_send(client, reply, (Bytes){0}, &(Patience){at_once, NULL});
    arena_free(&arena);
}

static void free_runner(uv_handle_t *process) { free(process); }

static void forget(Runner *runner) {
    close(runner->client);
    LIST_REMOVE(runner, link);
    uv_close((uv_handle_t *)&runner->process, free_runner);
}

static void on_runner_exit(uv_process_t *process, int64_t status, int signal) {
    Runner *runner = (Runner *)process;
    if (signal == SIGSEGV || signal == SIGBUS)
        tell_client(runner->client, "a kernel used an illegal address", strsignal(signal));
    else if (signal || status)
        tell_client(runner->client, "the runner died", signal ? strsignal(signal) : "it exited");
    forget(runner);
}

void start_runner(Task *task, int client, const json_t *greeting) {
    Runner *runner = allocated(calloc(1, sizeof *runner));
    runner->client = fcntl(client, F_DUPFD_CLOEXEC, 0);
    LIST_INSERT_HEAD(&runners, runner, link);
    char *arguments[] = {OWN_PROGRAM, "runner",
                         arena_own(task->arena, free, allocated(json_dumps(greeting, JSON_COMPACT))), NULL};
    uv_stdio_container_t descriptors[CHANNEL_FD + 1] = {[CHANNEL_FD] = {UV_INHERIT_FD, {.fd = client}}};
    uv_process_options_t options = {.exit_cb = on_runner_exit,
                                    .file = OWN_PROGRAM,
                                    .args = arguments,
                                    .env = (char **)own_environment(task).items,
                                    .stdio_count = COUNT(descriptors),
                                    .stdio = descriptors};
    int error = uv_spawn(uv_default_loop(), &runner->process, &options);
    if (!error) return;
    tell_client(client, "can't start a runner", uv_strerror(error));
    forget(runner);
}

int runner_count(void) {
    int count = 0;
    const Runner *runner;
    LIST_FOREACH(runner, &runners, link) count++;
    return count;
}

void end_runners(void) {
    Runner *runner;
    LIST_FOREACH(runner, &runners, link) {
        uv_process_kill(&runner->process, SIGKILL);
        tell_client(runner->client, "the runner died", "the daemon was stopped");
    }
}
