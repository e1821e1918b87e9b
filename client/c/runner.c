#include "client/c/runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/c/connection.h"
#include "client/c/module.h"
#include "protocol/error.h"

struct kjit_runner {
    atomic_int references;
    FrameReader *reader;
    json_t *greeting;
    unsigned forks;       // as counted when it was opened
    pthread_mutex_t lock; // held from a request to its reply
    atomic_bool closed;
    char *cause; // of its end, when that was a fault
};

static unsigned fork_count;
static void count_fork(void) { fork_count++; }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

kjit_status kjit_runner_open(const char *target, kjit_runner **out) {
    kjit_runner *runner = calloc(1, sizeof *runner);
    json_t *header = json_pack("{s:s}", "op", "runner");
    Frame reply = {0};
    kjit_status status = runner && header ? set_text(header, "target", target) : fail_no_memory();
    if (runner && !status) status = daemon_request(header, (Bytes){0}, &reply, &runner->reader);
    json_decref(header);
    if (!runner || status) {
        free(runner);
        return status;
    }
    runner->references = 1;
    runner->forks = fork_count;
    runner->greeting = json_incref(reply.header);
    frame_free(&reply);
    pthread_mutexattr_t checked; // a hook may call back into this runner, and must fail rather than hang
    pthread_mutexattr_init(&checked);
    pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&runner->lock, &checked);
    pthread_mutexattr_destroy(&checked);
    *out = runner;
    return KJIT_OK;
}

void kjit_runner_close(kjit_runner *runner) {
    if (runner && !atomic_exchange(&runner->closed, true) && runner->forks == fork_count)
        shutdown(runner->reader->fd, SHUT_RDWR);
}

static void release(kjit_runner *runner) {
    if (atomic_fetch_sub(&runner->references, 1) > 1) return;
    close(runner->reader->fd);
    free(runner->reader);
    json_decref(runner->greeting);
    pthread_mutex_destroy(&runner->lock);
    free(runner->cause);
    free(runner);
}

void kjit_runner_free(kjit_runner *runner) {
    kjit_runner_close(runner);
    if (runner) release(runner);
}

const char *kjit_runner_target(const kjit_runner *runner) { return get_string_or(runner->greeting, "target", ""); }
int kjit_runner_pid(const kjit_runner *runner) { return (int)get_integer(runner->greeting, "pid"); }

static kjit_status end_with(kjit_runner *runner, kjit_status status) {
    if (!runner->cause) runner->cause = strdup(kjit_error_message());
    kjit_runner_close(runner);
    return status;
}

static kjit_status fail_as_closed(const kjit_runner *runner) {
    if (runner->cause) return fail(KJIT_ERROR_LAUNCH, "the runner has ended: %s", runner->cause);
    return fail(KJIT_ERROR_REQUEST, "the runner is closed");
}

static kjit_status transfer(kjit_runner *runner, const json_t *header, Bytes payload, Frame *reply) {
    if (runner->closed) return fail_as_closed(runner);
    IoResult result = frame_send(runner->reader->fd, header, payload, &HOST_PATIENCE);
    if (result == IO_OK && !reply) return KJIT_OK;
    Frame received;
    if (result == IO_OK || result == IO_CLOSED) // a runner that has died leaves its reason behind
        result = frame_receive(runner->reader, &received, &HOST_PATIENCE);
    if (result == IO_GIVEN_UP) return end_with(runner, fail(KJIT_ERROR_INTERRUPTED, "interrupted"));
    if (result && runner->closed) return fail_as_closed(runner);
    if (result) return end_with(runner, fail(KJIT_ERROR_LAUNCH, "the connection to the runner was lost"));
    bool fatal = get_flag(received.header, "fatal");
    kjit_status status = accept_reply(&received);
    if (!status && reply)
        *reply = received;
    else
        frame_free(&received);
    return fatal ? end_with(runner, status) : status;
}

static kjit_status locked_transfer(kjit_runner *runner, json_t *header, Bytes payload, Frame *reply) {
    kjit_status status;
    if (runner->forks != fork_count) {
        status = fail(KJIT_ERROR_REQUEST, "a runner serves only the process that opened it");
    } else if (pthread_mutex_lock(&runner->lock) != 0) {
        status = fail(KJIT_ERROR_REQUEST, "the runner was called from inside one of its own calls");
    } else {
        status = transfer(runner, header, payload, reply);
        pthread_mutex_unlock(&runner->lock);
    }
    json_decref(header);
    return status;
}

kjit_status runner_call(kjit_runner *runner, json_t *header, Bytes payload, Frame *reply) {
    if (!header) return fail_no_memory();
    Frame unwanted = {0};
    kjit_status status = locked_transfer(runner, header, payload, reply ? reply : &unwanted);
    frame_free(&unwanted);
    return status;
}

kjit_status runner_post(kjit_runner *runner, json_t *header, Bytes payload) {
    return locked_transfer(runner, header, payload, NULL);
}

static void free_handle(kjit_runner *runner, uint64_t handle) {
    json_t *header =
        handle && !runner->closed ? json_pack("{s:s,s:I}", "op", "free", "handle", (json_int_t)handle) : NULL;
    if (header) runner_post(runner, header, (Bytes){0});
}

kjit_runner *runner_hold(kjit_runner *runner) {
    atomic_fetch_add(&runner->references, 1);
    return runner;
}

void runner_let_go(kjit_runner *runner, uint64_t handle) {
    free_handle(runner, handle);
    release(runner);
}

kjit_status send_to_runner(kjit_runner *runner, kjit_module *module) {
    Frame reply = {0};
    TRY(runner_call(runner, json_pack("{s:s,s:O}", "op", "load", "module", module->reply.header), module->reply.payload,
                    &reply));
    const json_t *handles = json_object_get(reply.header, "kernels");
    for (size_t i = 0; i < module->kernel_count; i++)
        module->kernels[i].handle = (uint64_t)json_integer_value(json_array_get(handles, i));
    module->handle = (uint64_t)get_integer(reply.header, "handle");
    module->runner = runner_hold(runner);
    frame_free(&reply);
    return KJIT_OK;
}

kjit_status kjit_runner_load(kjit_runner *runner, const kjit_source *source, kjit_module **out) {
    kjit_source targeted = *source;
    if (!targeted.target) targeted.target = kjit_runner_target(runner);
    kjit_module *module;
    TRY(kjit_compile(&targeted, &module));
    kjit_status status = send_to_runner(runner, module);
    if (status)
        kjit_module_free(module);
    else
        *out = module;
    return status;
}

kjit_status kjit_runner_synchronize(kjit_runner *runner) {
    return runner_call(runner, json_pack("{s:s}", "op", "synchronize"), (Bytes){0}, NULL);
}

kjit_status kjit_runner_record(kjit_runner *runner, kjit_event *event) {
    Frame reply = {0};
    TRY(runner_call(runner, json_pack("{s:s}", "op", "record"), (Bytes){0}, &reply));
    *event = (kjit_event)get_integer(reply.header, "handle");
    frame_free(&reply);
    return KJIT_OK;
}

kjit_status kjit_runner_elapsed(kjit_runner *runner, kjit_event start, kjit_event end, double *milliseconds) {
    Frame reply = {0};
    json_t *header = json_pack("{s:s,s:I,s:I}", "op", "elapsed", "start", (json_int_t)start, "end", (json_int_t)end);
    TRY(runner_call(runner, header, (Bytes){0}, &reply));
    *milliseconds = get_number(reply.header, "milliseconds");
    frame_free(&reply);
    return KJIT_OK;
}

void kjit_runner_free_event(kjit_runner *runner, kjit_event event) { free_handle(runner, event); }
