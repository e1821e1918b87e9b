#include "daemon/compile/snapshot/pool.h"

#include <stdlib.h>

#include "daemon/build/admission/queue.h"
#include "daemon/build/timeline/timeline.h"
#include "util/clock.h"

enum { SHARE_OF_BUDGET = 8, MOST_SNAPSHOTS = 32 };

// The lock guards all but the process, which only the starter touches until it is ready.
struct Snapshot {
    TAILQ_ENTRY(Snapshot) link;
    Arena arena;
    LIST(Prefix) prefixes; // that it has read; its own is the last
    SnapshotProcess process;
    enum { STARTING, READY, BROKEN } state;
    int users;
    double last_used;
};

typedef TAILQ_HEAD(, Snapshot) Snapshots;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_started = PTHREAD_COND_INITIALIZER;
static Snapshots pool = TAILQ_HEAD_INITIALIZER(pool); // the latest used is first

static size_t count_shared(const Snapshot *snapshot, const Prefixes *wanted) {
    size_t count = 0;
    while (count < snapshot->prefixes.count && count < wanted->list.count &&
           equal(snapshot->prefixes.items[count].key.hex, wanted->list.items[count].key.hex))
        count++;
    return count;
}

// One fits if it has read half of the includes, or all of them if these have come before, as when a file is edited.
// Without one, `count` says after how many prefixes to start one: where this text parts from that of another snapshot,
// so that a third file may gain, or else after all of them.
static Snapshot *find_fitting(const Prefixes *wanted, size_t *count) {
    const Prefix *longest = wanted->list.items + wanted->list.count - 1;
    size_t least_size = has_come_before(longest) ? longest->size : longest->size / 2, most_shared = 0;
    Snapshot *snapshot, *best = NULL;
    TAILQ_FOREACH(snapshot, &pool, link) {
        size_t shared = count_shared(snapshot, wanted);
        if (snapshot->state == BROKEN || !shared || wanted->list.items[shared - 1].size < least_size) continue;
        if (shared == snapshot->prefixes.count && (!best || shared > best->prefixes.count)) best = snapshot;
        if (shared > most_shared) most_shared = shared;
    }
    *count = most_shared ? most_shared : wanted->list.count;
    return best;
}

static Snapshot *add_snapshot(const Prefixes *prefixes, size_t count) {
    Snapshot *snapshot = allocated(calloc(1, sizeof *snapshot));
    for (size_t i = 0; i < count; i++) PUSH(&snapshot->arena, &snapshot->prefixes, prefixes->list.items[i]);
    TAILQ_INSERT_HEAD(&pool, snapshot, link);
    return snapshot;
}

Served take_snapshot(Task *task, const Prefixes *prefixes, Errand *errand, Snapshot **out) {
    pthread_mutex_lock(&lock);
    size_t count;
    Snapshot *found = find_fitting(prefixes, &count), *snapshot = found ? found : add_snapshot(prefixes, count);
    snapshot->users++;
    Served served = SNAPSHOT_UNFIT;
    if (!found) {
        pthread_mutex_unlock(&lock);
        errand->order.prefix_bytes = prefixes->list.items[count - 1].size;
        served = start_snapshot(task, errand, &snapshot->arena, &snapshot->process);
        pthread_mutex_lock(&lock);
        snapshot->state = served == SNAPSHOT_SERVED ? READY : BROKEN;
        pthread_cond_broadcast(&has_started);
    }
    Span *wait = snapshot->state == STARTING ? begin_wait(task, "shared step") : NULL;
    while (snapshot->state == STARTING && !is_cancelled(task)) wait_briefly(&has_started, &lock);
    end_span(task, wait, 0);
    if (snapshot->state != BROKEN) served = snapshot->state == READY ? SNAPSHOT_SERVED : SNAPSHOT_STOPPED;
    pthread_mutex_unlock(&lock);
    if (served != SNAPSHOT_SERVED) release_snapshot(snapshot, false);
    if (served == SNAPSHOT_SERVED)
        log_progress(task, "%s a snapshot of %s, %d MB", found ? "found" : "made",
                     base_name(errand->command.arguments.items[0]), snapshot->process.megabytes);
    *out = snapshot;
    return served;
}

void retire_snapshots(double idle_seconds) {
    Snapshots retired = TAILQ_HEAD_INITIALIZER(retired);
    int places = MOST_SNAPSHOTS;
    pthread_mutex_lock(&lock);
    long long room = queue_budget_megabytes() / SHARE_OF_BUDGET;
    for (Snapshot *snapshot = TAILQ_FIRST(&pool), *next; snapshot; snapshot = next) {
        next = TAILQ_NEXT(snapshot, link);
        if (snapshot->users) continue;
        if (snapshot->state == READY && monotonic_seconds() - snapshot->last_used < idle_seconds && places &&
            snapshot->process.megabytes <= room) {
            room -= snapshot->process.megabytes;
            places--;
            continue;
        }
        TAILQ_REMOVE(&pool, snapshot, link);
        TAILQ_INSERT_TAIL(&retired, snapshot, link);
    }
    pthread_mutex_unlock(&lock);
    for (Snapshot *snapshot = TAILQ_FIRST(&retired), *next; snapshot; snapshot = next) {
        next = TAILQ_NEXT(snapshot, link);
        end_snapshot(&snapshot->process);
        arena_free(&snapshot->arena);
        free(snapshot);
    }
}

void release_snapshot(Snapshot *snapshot, bool is_broken) {
    pthread_mutex_lock(&lock);
    if (is_broken) snapshot->state = BROKEN;
    snapshot->users--;
    snapshot->last_used = monotonic_seconds();
    TAILQ_REMOVE(&pool, snapshot, link);
    TAILQ_INSERT_HEAD(&pool, snapshot, link);
    pthread_mutex_unlock(&lock);
    retire_snapshots(SNAPSHOT_IDLE_SECONDS);
}

const SnapshotProcess *process_of(const Snapshot *snapshot) { return &snapshot->process; }
