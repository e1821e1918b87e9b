#include "cache/remote/upload_queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>
#include <uv.h>

#include "cache/remote/upload.h"
#include "util/clock.h"

enum { MOST_THREADS = 8, MOST_WAITING = 256, FINISHING_SECONDS = 3, LOOK_MILLISECONDS = 2 };

typedef struct Pending {
    TAILQ_ENTRY(Pending) link;
    long long number;
    bool is_started;
    Remote *remote;
    Key request;
    int fd;
    Lease *lease;
} Pending;

static struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, Pending) pendings; // in order of number, until they are done
    long long next_number;
    int count, threads, failures;
    Problem latest_failure;
} queue = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(queue.pendings)};

static void note_failure(const Problem *problem) {
    pthread_mutex_lock(&queue.lock);
    queue.failures++;
    queue.latest_failure = *problem;
    pthread_mutex_unlock(&queue.lock);
}

static void carry_out(const Pending *pending) {
    Problem problem;
    if (pending->fd >= 0) {
        if (upload(pending->remote, &pending->request, pending->fd, &problem) == UPLOAD_FAILED) note_failure(&problem);
        close(pending->fd);
    }
    lease_end(pending->lease);
    remote_release(pending->remote);
}

static Pending *first_unstarted(void) {
    Pending *pending = TAILQ_FIRST(&queue.pendings);
    while (pending && pending->is_started) pending = TAILQ_NEXT(pending, link);
    return pending;
}

static void *work(void *unused) {
    pthread_mutex_lock(&queue.lock);
    for (Pending *pending;
         (pending = first_unstarted());) { // NOLINT(clang-analyzer-unix.Malloc): it can't see the unlinking
        pending->is_started = true;
        pthread_mutex_unlock(&queue.lock);
        carry_out(pending);
        pthread_mutex_lock(&queue.lock);
        TAILQ_REMOVE(&queue.pendings, pending, link);
        queue.count--;
        free(pending);
    }
    queue.threads--;
    pthread_mutex_unlock(&queue.lock);
    return NULL;
}

// Each holds a descriptor, so there is a limit, past which only leases are taken.
static bool enqueue(Pending given) {
    pthread_mutex_lock(&queue.lock);
    pthread_t thread;
    if (queue.threads < MOST_THREADS && pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_detach(thread);
        queue.threads++;
    }
    Pending *pending = queue.threads && (given.fd < 0 || queue.count < MOST_WAITING) ? malloc(sizeof *pending) : NULL;
    if (pending) {
        *pending = given;
        pending->number = queue.next_number++;
        remote_retain(pending->remote);
        TAILQ_INSERT_TAIL(&queue.pendings, pending, link);
        queue.count++;
    }
    pthread_mutex_unlock(&queue.lock);
    return pending;
}

void upload_later(Remote *remote, const Key *request, int fd, Lease *lease) {
    if (fd >= 0) {
        if (enqueue((Pending){.remote = remote, .request = *request, .fd = fd, .lease = lease})) return;
        close(fd);
        cache_count(remote->cache, COUNTER_REMOTE_ERRORS, 1);
        note_failure(&(Problem){"too many uploads were waiting"});
    }
    if (lease && !enqueue((Pending){.remote = remote, .fd = -1, .lease = lease})) lease_end(lease);
}

bool wait_for_uploads(Cancellation cancellation) {
    pthread_mutex_lock(&queue.lock);
    long long first_later = queue.next_number;
    while (queue.count && TAILQ_FIRST(&queue.pendings)->number < first_later) {
        pthread_mutex_unlock(&queue.lock);
        if (cancellation.is_over(cancellation.context)) return false;
        uv_sleep(LOOK_MILLISECONDS);
        pthread_mutex_lock(&queue.lock);
    }
    pthread_mutex_unlock(&queue.lock);
    return true;
}

int take_upload_failures(Problem *problem) {
    pthread_mutex_lock(&queue.lock);
    int failures = queue.failures;
    queue.failures = 0;
    *problem = queue.latest_failure;
    pthread_mutex_unlock(&queue.lock);
    return failures;
}

static bool has_passed(void *deadline) { return monotonic_seconds() > *(double *)deadline; }

bool finish_uploads(void) {
    double deadline = monotonic_seconds() + FINISHING_SECONDS;
    return wait_for_uploads((Cancellation){has_passed, &deadline});
}
