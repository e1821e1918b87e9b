#include "daemon/build/workers.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/build/admission/queue.h"
#include "daemon/build/process.h"
#include "daemon/build/timeline/timeline.h"
#include "util/clock.h"

enum { WORKER_MEGABYTES = 600, JOBS_IN_A_LIFE = 1000, ATTEMPTS = 3 };

typedef struct Worker {
    struct Worker *next;
    pid_t pid;
    Key flavour, affinity;
    int jobs;
    double idle_since;
    FrameReader reader;
} Worker;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Worker *idle; // most recently used first

static Key key_of_text(const char *text) { return text ? key_of(text, strlen(text)) : (Key){""}; }

static int end_worker(Worker *worker) {
    int status = end_process(worker->pid);
    close(worker->reader.fd);
    free(worker);
    return status;
}

static Worker *take_idle(const WorkerJob *job) {
    Key flavour = key_of_text(job->flavour), affinity = key_of_text(job->affinity);
    pthread_mutex_lock(&lock);
    Worker **best = NULL;
    for (Worker **place = &idle; *place; place = &(*place)->next) {
        if (!equal((*place)->flavour.hex, flavour.hex)) continue;
        if (!best || (job->affinity && equal((*place)->affinity.hex, affinity.hex))) best = place;
    }
    Worker *worker = best ? *best : NULL;
    if (worker) *best = worker->next;
    pthread_mutex_unlock(&lock);
    return worker;
}

static Worker *start_worker(Task *task, const WorkerJob *job) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        task_fail(task, KJIT_ERROR_SYSTEM, "can't make a socket for a worker: %s", strerror(errno));
        return NULL;
    }
    Command command = {0};
    ADD(task->arena, &command.arguments, OWN_PROGRAM, "worker");
    Worker *worker = allocated(calloc(1, sizeof *worker));
    int error = spawn_process(&command, (Strings){.items = (const char **)environ}, ends[1], CHANNEL_FD, &worker->pid);
    close(ends[1]);
    worker->reader.fd = ends[0];
    worker->flavour = key_of_text(job->flavour);
    if (!error) return worker;
    close(ends[0]);
    free(worker);
    task_fail(task, KJIT_ERROR_SYSTEM, "can't start a worker: %s", strerror(error));
    return NULL;
}

static void put_back(Worker *worker, const WorkerJob *job) {
    if (++worker->jobs >= JOBS_IN_A_LIFE) {
        end_worker(worker);
        return;
    }
    if (job->affinity) worker->affinity = key_of_text(job->affinity);
    worker->idle_since = monotonic_seconds();
    pthread_mutex_lock(&lock);
    worker->next = idle;
    idle = worker;
    pthread_mutex_unlock(&lock);
}

static double processor_seconds_of(const Worker *worker) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(worker->pid, &clock) == 0) clock_gettime(clock, &used);
    return seconds_of(used);
}

static IoResult exchange(Task *task, Worker *worker, const WorkerJob *job, Frame *reply) {
    Watch watch = watch_compiler(task);
    Patience patience = {should_give_up, &watch};
    Span *span = begin_stage(task, get_string_or(job->header, "compiler", "worker"));
    double used_before = span && worker->jobs ? processor_seconds_of(worker) : 0;
    IoResult result = frame_send(worker->reader.fd, job->header, job->payload, &patience);
    if (!result) result = frame_receive(&worker->reader, reply, &patience);
    if (span) end_span(task, span, fmax(0, processor_seconds_of(worker) - used_before));
    return result;
}

static bool run_admitted(Task *task, const WorkerJob *job, Frame *reply) {
    int status = 0;
    for (int attempt = 0; attempt < ATTEMPTS;) {
        Worker *worker = take_idle(job);
        if (!worker) attempt++; // one that died while idle says nothing about this job
        if (!worker && !(worker = start_worker(task, job))) return false;
        IoResult result = exchange(task, worker, job, reply);
        if (!result) {
            put_back(worker, job);
            arena_json(task->arena, reply->header);
            arena_own(task->arena, free, reply->payload.data);
            return true;
        }
        status = end_worker(worker);
        if (result == IO_GIVEN_UP) return false;
    }
    task_fail(task, KJIT_ERROR_COMPILE, "the compiler crashed on this source (%s)",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    task->failure.is_crash = true;
    return false;
}

bool workers_run(Task *task, const WorkerJob *job, Frame *reply) {
    Ticket ticket;
    if (!queue_enter(task, WORKER_MEGABYTES, &ticket)) return false;
    WorkerJob own = *job; // a worker keeps the priority of the thread that started it
    if (task->request->is_background) own.flavour = arena_format(task->arena, "background %s", job->flavour);
    bool ok = run_admitted(task, &own, reply);
    queue_leave(&ticket);
    return ok;
}

void workers_retire(double idle_seconds, int spared) {
    pthread_mutex_lock(&lock);
    Worker **place = &idle;
    while (*place && (spared-- > 0 || monotonic_seconds() - (*place)->idle_since < idle_seconds))
        place = &(*place)->next;
    Worker *retired = *place;
    *place = NULL;
    pthread_mutex_unlock(&lock);
    for (Worker *next; retired; retired = next) {
        next = retired->next;
        end_worker(retired);
    }
}

json_t *workers_idle_pids(void) {
    json_t *pids = json_array();
    pthread_mutex_lock(&lock);
    for (const Worker *worker = idle; worker; worker = worker->next)
        json_array_append_new(pids, json_integer(worker->pid));
    pthread_mutex_unlock(&lock);
    return pids;
}

static int watched_socket;

static void *watch_for_hangup(void *unused) {
    struct pollfd watch = {.fd = watched_socket};
    while (poll(&watch, 1, -1) < 0) continue;
    _exit(0);
}

void exit_on_hangup(int socket) {
    watched_socket = socket;
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch_for_hangup, NULL) == 0) pthread_detach(thread);
}
