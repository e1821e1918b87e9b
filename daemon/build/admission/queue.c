// A compiler can't be paused, so a quick job must not need a place that a slow one holds. There are two lanes, each as
// wide as the machine has cores, and the kernel shares the cores between them.
//
// A job is slow if it asks for much memory, as only PyTorch's whole headers do, or if its client has a slow job
// running. Any other starts in the quick lane, and moves over once it has run for QUICK_SECONDS. Of the jobs whose lane
// has room, the next is that of the client with the fewest running; then that of the oldest request, so that builds get
// finished.
//
// A background job that no client follows is in neither lane, and starts only while no other job runs or waits.
//
// Invariants: a job that a limit of its own holds back delays no other; KJIT_JOBS bounds, over both lanes, the requests
// that set it alike; memory is given in the same order, so small jobs can't keep a large one out for ever.
#include "daemon/build/admission/queue.h"

#include <uv.h>

#include "daemon/build/timeline/timeline.h"
#include "util/clock.h"

enum { SLOW_MEGABYTES = 2000, MOST_JOBS_PER_CORE = 4 };
static const double QUICK_SECONDS = 1.5, REVIEW_SECONDS = 0.05;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, Ticket) waiting = TAILQ_HEAD_INITIALIZER(waiting), running = TAILQ_HEAD_INITIALIZER(running);
static long long reserved_megabytes, budget_megabytes;
static double last_review;

void wait_briefly(pthread_cond_t *condition, pthread_mutex_t *mutex) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += 100000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline);
}

// Three quarters of the machine's memory, or of the container's.
static long long measure_budget(void) {
    uint64_t total = uv_get_total_memory(), limit = uv_get_constrained_memory();
    return (long long)((limit && limit < total ? limit : total) >> 20) * 3 / 4;
}

static bool is_idle_work(const Ticket *ticket) { return ticket->request->is_background && !ticket->request->followers; }

static bool has_clients_jobs(void) {
    const Ticket *ticket;
    TAILQ_FOREACH(ticket, &running, link) {
        if (!is_idle_work(ticket)) return true;
    }
    TAILQ_FOREACH(ticket, &waiting, link) {
        if (!is_idle_work(ticket)) return true;
    }
    return false;
}

// The running jobs, as one that waits sees them.
typedef struct {
    Ticket *ticket;
    bool is_slow;
    int all, in_lane, of_client, of_request, with_same_bound;
} Standing;

static Standing standing_of(Ticket *ticket) {
    const Request *request = ticket->request;
    Standing standing = {.ticket = ticket, .is_slow = ticket->megabytes >= SLOW_MEGABYTES};
    int slow = 0;
    const Ticket *other;
    TAILQ_FOREACH(other, &running, link) {
        bool same_client = other->request->client == request->client;
        standing.of_request += other->request == request;
        standing.with_same_bound += other->request->shared_job_limit == request->shared_job_limit;
        if (is_idle_work(other) && !is_idle_work(ticket)) continue;
        standing.all++;
        standing.of_client += same_client;
        standing.is_slow |= same_client && other->is_slow;
        slow += other->is_slow;
    }
    standing.in_lane = standing.is_slow ? slow : standing.all - slow;
    return standing;
}

static bool has_place(const Standing *standing) {
    const Request *request = standing->ticket->request;
    int width = request->job_limit > request->cores ? request->job_limit : request->cores;
    return standing->of_request < request->job_limit && standing->in_lane < width &&
           standing->all < MOST_JOBS_PER_CORE * width &&
           (!request->shared_job_limit || standing->with_same_bound < request->shared_job_limit);
}

static bool goes_before(const Standing *one, const Standing *other) {
    if (!other->ticket) return true;
    if (one->of_client != other->of_client) return one->of_client < other->of_client;
    return one->ticket->request->arrived < other->ticket->request->arrived;
}

// Its ticket is NULL when no job may start.
static Standing next_job(void) {
    Standing first = {0}, first_of_empty_quick_lane = {0};
    Ticket *ticket;
    bool is_busy = has_clients_jobs();
    TAILQ_FOREACH(ticket, &waiting, link) {
        if (is_busy && is_idle_work(ticket)) continue;
        Standing standing = standing_of(ticket);
        if (!has_place(&standing)) continue;
        if (goes_before(&standing, &first)) first = standing;
        if (!standing.is_slow && !standing.in_lane && goes_before(&standing, &first_of_empty_quick_lane))
            first_of_empty_quick_lane = standing;
    }
    if (!first.ticket || !first.all || reserved_megabytes + first.ticket->megabytes <= budget_megabytes) return first;
    // Slow jobs hold the budget, and one quick job may use the quarter that is left over.
    return reserved_megabytes <= budget_megabytes ? first_of_empty_quick_lane : (Standing){0};
}

// A request is stalled while it has jobs waiting and none running.
static void count_jobs(Request *request, int more_waiting, int more_running) {
    double now = monotonic_seconds();
    if (request->queue.waiting && !request->queue.running)
        request->stalled_seconds = request->stalled_seconds + (now - request->queue.changed);
    request->queue.waiting += more_waiting;
    request->queue.running += more_running;
    request->queue.changed = now;
}

static void start_what_may_start(void) {
    last_review = monotonic_seconds();
    Ticket *ticket;
    TAILQ_FOREACH(ticket, &running, link) ticket->is_slow |= last_review - ticket->started > QUICK_SECONDS;
    for (Standing next = next_job(); (ticket = next.ticket); next = next_job()) {
        TAILQ_REMOVE(&waiting, ticket, link);
        TAILQ_INSERT_TAIL(&running, ticket, link);
        ticket->is_running = true;
        ticket->is_slow = next.is_slow;
        ticket->started = last_review;
        reserved_megabytes += ticket->megabytes;
        count_jobs(ticket->request, -1, 1);
        pthread_cond_signal(&ticket->admitted);
    }
}

bool queue_enter(Task *task, int megabytes, Ticket *ticket) {
    if (!may_wait(task) || is_cancelled(task)) return false;
    double start = monotonic_seconds();
    *ticket = (Ticket){.request = task->request, .megabytes = megabytes, .admitted = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&lock);
    if (TAILQ_EMPTY(&running)) budget_megabytes = measure_budget();
    TAILQ_INSERT_TAIL(&waiting, ticket, link);
    count_jobs(task->request, 1, 0);
    start_what_may_start();
    Span *wait = ticket->is_running ? NULL : begin_wait(task, "queue");
    while (!ticket->is_running && !is_cancelled(task)) {
        wait_briefly(&ticket->admitted, &lock);
        if (monotonic_seconds() - last_review > REVIEW_SECONDS) start_what_may_start(); // jobs change lanes with time
    }
    if (!ticket->is_running) {
        TAILQ_REMOVE(&waiting, ticket, link);
        count_jobs(task->request, -1, 0);
    }
    pthread_mutex_unlock(&lock);
    end_span(task, wait, 0);
    pthread_cond_destroy(&ticket->admitted);
    task->waited_seconds += monotonic_seconds() - start;
    return ticket->is_running;
}

void queue_leave(Ticket *ticket) {
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&running, ticket, link);
    reserved_megabytes -= ticket->megabytes;
    count_jobs(ticket->request, 0, -1);
    start_what_may_start();
    pthread_mutex_unlock(&lock);
}

int queue_running(void) {
    int count = 0;
    const Ticket *ticket;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH(ticket, &running, link) count++;
    pthread_mutex_unlock(&lock);
    return count;
}

void queue_set_aside(int megabytes) {
    pthread_mutex_lock(&lock);
    reserved_megabytes += megabytes;
    pthread_mutex_unlock(&lock);
}

long long queue_budget_megabytes(void) {
    pthread_mutex_lock(&lock);
    if (!budget_megabytes) budget_megabytes = measure_budget();
    long long megabytes = budget_megabytes;
    pthread_mutex_unlock(&lock);
    return megabytes;
}
