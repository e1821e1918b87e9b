#include "daemon/build/request.h"

#include <ctype.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "daemon/build/timeline/timeline.h"
#include "util/shims.h"

enum { DEFAULT_TIMEOUT_SECONDS = 1800, DEFAULT_KERNEL_SECONDS = 60, MAX_LIST_ITEMS = 10000, MAX_THREADS = 64 };
static const char DEFAULT_CACHE_SIZE[] = "10G";

// The threads of one in_parallel.
typedef struct Team {
    bool (*work)(Task *, void *);
    char *items;
    size_t count, item_size;
    bool stops_at_failure;
    const struct Team *outer;
    Task *tasks;
    bool *succeeded;
    atomic_size_t next;
    _Atomic(Task *) first_to_fail; // only if it stops at a failure
} Team;

bool task_fail(Task *task, kjit_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    task->failure = (Failure){.status = status, .message = arena_vformat(task->arena, format, arguments)};
    va_end(arguments);
    return false;
}

Failure copy_failure(Arena *arena, Failure failure) {
    if (failure.message) failure.message = arena_format(arena, "%s", failure.message);
    if (failure.log) failure.log = arena_format(arena, "%s", failure.log);
    if (failure.diagnostics) failure.diagnostics = arena_json(arena, json_deep_copy(failure.diagnostics));
    return failure;
}

bool may_wait(Task *task) {
    if (!task->request->on_loop) return true;
    task->request->needs_thread = true;
    return task_fail(task, KJIT_ERROR_INTERRUPTED, "the request needs a thread");
}

bool is_cancelled(Task *task) {
    const Request *request = task->request;
    bool cancelled =
        request->daemon_stopping || (request->client_gone && !request->followers && !task->outlasts_client);
    for (const Team *team = task->team; team; team = team->outer) cancelled |= team->first_to_fail != NULL;
    if (cancelled) task_fail(task, KJIT_ERROR_INTERRUPTED, "the request was cancelled");
    return cancelled;
}

bool run_regardless(Task *task, bool (*work)(Task *, void *), void *context) {
    if (is_cancelled(task)) return false;
    Task before = *task;
    task->team = NULL;
    task->outlasts_client = true;
    bool succeeded = work(task, context);
    task->team = before.team;
    task->outlasts_client = before.outlasts_client;
    return succeeded;
}

const char *client_variable(const Task *task, const char *name) {
    const char *value = get_string(json_object_get(task->request->frame.header, "env"), name);
    return value && *value ? value : NULL;
}

const char *client_folder(const Task *task) { return get_string_or(task->request->frame.header, "cwd", "/"); }
const char *client_path(Task *task, const char *path) { return absolute_path(task->arena, client_folder(task), path); }

const char *own_headers(Task *task, const char *name) {
    return arena_format(task->arena, "%s/%s", task->request->service->headers, name);
}

Strings client_environment(Task *task) {
    Strings entries = {0};
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(task->request->frame.header, "env"), name, value) {
        if (json_is_string(value))
            ADD(task->arena, &entries, arena_format(task->arena, "%s=%s", name, json_string_value(value)));
    }
    return entries;
}

bool read_text(Task *task, const json_t *object, const char *name, const char **out) {
    const json_t *value = json_object_get(object, name);
    *out = json_string_value(value);
    return *out || !value || json_is_null(value) ||
           task_fail(task, KJIT_ERROR_REQUEST, "\"%s\" must be a string", name);
}

bool read_list(Task *task, const json_t *object, const char *name, Strings *out) {
    const json_t *value = json_object_get(object, name);
    if (json_array_size(value) > MAX_LIST_ITEMS)
        return task_fail(task, KJIT_ERROR_REQUEST, "\"%s\" is past the limit of %d items", name, MAX_LIST_ITEMS);
    *out = strings_from_json(task->arena, value);
    if (!value || json_is_null(value) || (json_is_array(value) && out->count == json_array_size(value))) return true;
    return task_fail(task, KJIT_ERROR_REQUEST, "\"%s\" must be a list of strings", name);
}

bool parse_size(Task *task, const char *name, const char *text, long long *out) {
    static const char units[] = "KMGT";
    char *rest;
    double size = strtod(text, &rest);
    bool has_number = rest != text;
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) size = ldexp(size, 10 * (int)(unit - units + 1));
    rest += unit != NULL;
    if (!has_number || (*rest && !one_of(rest, "B b iB")) || !(size >= 0 && size < 1e18))
        return task_fail(task, KJIT_ERROR_REQUEST, "%s must be a size such as 500M or 10G, not \"%s\"", name, text);
    *out = (long long)size;
    return true;
}

static bool read_count(Task *task, const char *name, int otherwise, int *out) {
    const char *text = client_variable(task, name);
    char *rest = "";
    long count = text ? strtol(text, &rest, 10) : otherwise;
    if (*rest || count < 1 || count > 1000000)
        return task_fail(task, KJIT_ERROR_REQUEST, "%s must be a whole number from 1 to 1000000, not \"%s\"", name,
                         text);
    *out = (int)count;
    return true;
}

// Under `kjit run`, a build must find the compilers that it would find without.
static void look_past_shims(Task *task, json_t *variables) {
    const char *search = client_variable(task, "PATH"), *home = client_variable(task, "CUDA_HOME");
    if (search && is_in_shims(search)) {
        char *rest = arena_format(task->arena, "%s", search);
        remove_shims(rest);
        json_object_set_new(variables, "PATH", json_string(rest));
    }
    if (!home || !is_in_shims(home)) return;
    const char *outer = client_variable(task, OUTER_CUDA_HOME);
    if (outer)
        json_object_set_new(variables, "CUDA_HOME", json_string(outer));
    else
        json_object_del(variables, "CUDA_HOME");
}

bool read_context(Task *task) {
    Request *request = task->request;
    const json_t *header = request->frame.header;
    json_t *variables = json_object_get(header, "env");
    if (get_integer(header, "version") != PROTOCOL_VERSION)
        return task_fail(task, KJIT_ERROR_REQUEST, "this daemon speaks \"version\": %d of the protocol",
                         PROTOCOL_VERSION);
    const char *folder;
    if (!read_text(task, header, "cwd", &folder)) return false;
    if (folder && *folder != '/') return task_fail(task, KJIT_ERROR_REQUEST, "\"cwd\" must be an absolute path");
    if (variables && !json_is_object(variables))
        return task_fail(task, KJIT_ERROR_REQUEST, "\"env\" must be an object");
    look_past_shims(task, variables);
    cpu_set_t cores;
    request->cores = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    const char *size = client_variable(task, "KJIT_CACHE_MAX");
    if (!read_count(task, "KJIT_JOBS", request->cores, &request->job_limit)) return false;
    request->shared_job_limit = client_variable(task, "KJIT_JOBS") ? request->job_limit : 0;
    return parse_size(task, "KJIT_CACHE_MAX", size ? size : DEFAULT_CACHE_SIZE, &request->cache_limit) &&
           read_count(task, "KJIT_KERNEL_TIMEOUT", DEFAULT_KERNEL_SECONDS, &request->kernel_timeout_seconds) &&
           read_count(task, "KJIT_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, &request->timeout_seconds);
}

static void append_line(Request *request, json_t **list, const char *line) {
    pthread_mutex_lock(&request->lock);
    if (!*list) *list = json_array();
    json_array_append_new(*list, json_lossy_string(line, strlen(line)));
    pthread_mutex_unlock(&request->lock);
}

void add_notice(Task *task, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_line(task->request, &task->request->notices, arena_vformat(task->arena, format, arguments));
    va_end(arguments);
}

static void add_progress(Task *task, const char *format, va_list arguments) {
    const char *line = arena_format(task->arena, "kjit: %s\n", arena_vformat(task->arena, format, arguments));
    append_line(task->request, &task->request->unsent_progress, line);
    task->request->wake_loop();
}

void send_progress(Task *task, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_progress(task, format, arguments);
    va_end(arguments);
}

static bool wants_log(Task *task) { return client_variable(task, "KJIT_LOG"); }

void log_command(Task *task, Strings arguments) {
    if (wants_log(task)) send_progress(task, "%s", strings_join(task->arena, arguments, " "));
}

void log_progress(Task *task, const char *format, ...) {
    if (!wants_log(task)) return;
    va_list arguments;
    va_start(arguments, format);
    add_progress(task, format, arguments);
    va_end(arguments);
}

static void *take_items(void *opaque) {
    Team *team = opaque;
    for (size_t i; (i = atomic_fetch_add(&team->next, 1)) < team->count;) {
        Task *task = &team->tasks[i], *none = NULL;
        team->succeeded[i] = !team->first_to_fail && team->work(task, team->items + i * team->item_size);
        count_own_time(task);
        if (!team->succeeded[i] && team->stops_at_failure)
            atomic_compare_exchange_strong(&team->first_to_fail, &none, task);
    }
    return NULL;
}

static bool run_team(Task *task, Team *team) {
    team->outer = task->team;
    team->tasks = NEW_ARRAY(task->arena, Task, team->count);
    team->succeeded = NEW_ARRAY(task->arena, bool, team->count);
    for (size_t i = 0; i < team->count; i++)
        team->tasks[i] = (Task){.request = task->request,
                                .arena = arena_child(task->arena),
                                .team = team,
                                .outlasts_client = task->outlasts_client,
                                .account = task->account,
                                .dependencies = task->dependencies};
    count_own_time(task);
    double stalled_before = task->request->stalled_seconds;
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (!task->request->on_loop && started + 1 < team->count && started < MAX_THREADS &&
           pthread_create(&threads[started], NULL, take_items, team) == 0)
        started++;
    take_items(team);
    while (started) pthread_join(threads[--started], NULL);
    task->waited_seconds += task->request->stalled_seconds - stalled_before;
    const Task *failed = team->first_to_fail;
    for (size_t i = 0; !failed && i < team->count; i++)
        if (!team->succeeded[i]) failed = &team->tasks[i];
    if (failed) task->failure = failed->failure;
    return !failed;
}

bool in_parallel(Task *task, bool (*work)(Task *, void *), void *items, size_t count, size_t item_size) {
    return run_team(task, &(Team){work, items, count, item_size, .stops_at_failure = false});
}

bool in_parallel_until_failure(Task *task, bool (*work)(Task *, void *), void *items, size_t count, size_t item_size) {
    return run_team(task, &(Team){work, items, count, item_size, .stops_at_failure = true});
}
