// One client's request, and the threads that work on it.
//
// A request is first tried on the daemon's loop, where nothing may wait. Code that has to run a process calls
// may_wait; if that says no it gives up, and the request starts again on a thread of its own.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cache/cache.h"
#include "daemon/support/text.h"
#include "include/kjit.h"
#include "protocol/frame.h"

typedef struct {
    Cache *cache;
    const char *cache_folder, *socket;
    const char *work_folder, *spare_work_folder; // see work_folder()
    const char *headers;                         // the installed kernels/include
    const char *prefix;                          // of the installation
    double started;
} Service;

typedef struct Request {
    const Service *service;
    Frame frame;
    double arrived;
    pid_t client;
    bool on_loop, needs_thread;
    bool is_background; // no client waits for it (background.h)
    long long cache_limit;
    int cores;
    int job_limit;        // of this request's own compilers at once
    int shared_job_limit; // KJIT_JOBS, or 0
    int timeout_seconds, kernel_timeout_seconds;
    struct {
        int waiting, running;
        double changed;
    } queue;                        // kept by queue.c, under its lock
    _Atomic double stalled_seconds; // for which all of its jobs were waiting there
    atomic_bool client_gone, daemon_stopping, has_stored;
    atomic_int followers; // other requests that wait for one of this one's steps
    atomic_int compiles;
    atomic_ulong folder_changes; // kept by folder_digest.c
    pthread_mutex_t lock;        // guards the lists
    json_t *notices, *unsent_progress;
    void (*wake_loop)(void);
    _Atomic(struct Timeline *) timeline; // or NULL; the task's arena owns it
} Request;

typedef struct {
    kjit_status status;
    const char *message, *log;
    json_t *diagnostics; // or NULL: objects of file, line, column, severity, message and hint, owned by an arena
    bool is_crash;       // of a compiler, which may not happen again
} Failure;

// What a task's time is put down to (timeline/timeline.h).
typedef struct {
    size_t file;             // counted from 1; 0 for work that is no one file's
    const char *kind, *name; // of the step being made, or NULL
    bool is_setup;           // that step, or one that it is part of, serves later builds too
} Account;

// One thread's share of a request. Functions that take a task and return false or NULL have set its failure.
typedef struct {
    Request *request;
    Arena *arena;
    Failure failure;
    const struct Team *team; // the in_parallel that it is a part of, if any
    bool outlasts_client;
    double waited_seconds; // in the queue, which is no part of a build's time
    Account account;
    struct Dependencies *dependencies; // of the step being made, or NULL
} Task;

bool task_fail(Task *task, kjit_status status, const char *format, ...) PRINTF_LIKE(3);
Failure copy_failure(Arena *arena, Failure failure);
bool may_wait(Task *task);
bool is_cancelled(Task *task); // sets the failure if so

// Calls work(task, context), which only the daemon's end can then cancel. It is for what later builds will need too, so
// that clients with a short timeout don't each begin it anew.
bool run_regardless(Task *task, bool (*work)(Task *, void *), void *context);

// Checks the header's version and context, and reads the settings that it carries.
bool read_context(Task *task);

const char *client_variable(const Task *task, const char *name); // NULL when unset or empty
const char *client_folder(const Task *task);
const char *client_path(Task *task, const char *path);
Strings client_environment(Task *task); // as NAME=VALUE

// One of the folders of kernels/include.
const char *own_headers(Task *task, const char *name);

// A member of a header, or of an object in it. These fail when it is there with another type.
bool read_text(Task *task, const json_t *object, const char *name, const char **out);
bool read_list(Task *task, const json_t *object, const char *name, Strings *out);

// Reads text such as "500M". `name` is what the failure calls it.
bool parse_size(Task *task, const char *name, const char *text, long long *out);

void add_notice(Task *task, const char *format, ...) PRINTF_LIKE(2);
void send_progress(Task *task, const char *format, ...) PRINTF_LIKE(2);

// These send progress only if the client has KJIT_LOG.
void log_progress(Task *task, const char *format, ...) PRINTF_LIKE(2);
void log_command(Task *task, Strings arguments);

// Calls work(task, item) for each of `count` items, on threads. The first item's failure becomes the parent's.
bool in_parallel(Task *task, bool (*work)(Task *, void *), void *items, size_t count, size_t item_size);

// The same, but the earliest failure cancels the other items, and becomes the parent's.
bool in_parallel_until_failure(Task *task, bool (*work)(Task *, void *), void *items, size_t count, size_t item_size);
