// The launching thread works too, so a short launch wakes nobody. Only that thread can ask the host program whether it
// was interrupted, so a watcher makes it pause while a launch lasts. Once the grid has a failure, each thread is made
// to pause, sees it, and gives its block up.
#include "client/c/device/cpu_pool.h"

#include <sched.h>
#include <stdio.h>

#include "protocol/error.h"

enum { MAX_HELPERS = CPU_SETSIZE, TICK_MILLISECONDS = 50, RETRY_MILLISECONDS = 2 };
static const char INTERRUPTED[] = "interrupted";

typedef struct {
    const CpuLaunch *launch;
    uint64_t block_count, batch;
    _Atomic uint64_t next_block;
    _Atomic(const char *) failure;
} Grid;

typedef struct {
    pthread_t thread;
    Scheduler *scheduler;
    bool is_busy;
} Worker;

// `lock` guards all below `launcher`, whose scheduler goes with `turn`.
typedef struct {
    pthread_mutex_t turn, lock;
    pthread_cond_t work, done, watch;
    Worker launcher, helpers[MAX_HELPERS];
    Grid *grid;
    uint64_t launches;
    int helper_count, wanted, busy;
    bool has_helpers, has_watcher, watcher_sleeps;
} Pool;

static Pool pool;

__attribute__((constructor)) static void forget_threads(void) {
    pool = (Pool){.turn = PTHREAD_MUTEX_INITIALIZER,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .work = PTHREAD_COND_INITIALIZER,
                  .done = PTHREAD_COND_INITIALIZER,
                  .watch = PTHREAD_COND_INITIALIZER};
}
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

static struct timespec after(int milliseconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long nanoseconds = time.tv_nsec + milliseconds * 1000000L;
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static void wait_at_most(pthread_cond_t *condition, int milliseconds) {
    struct timespec deadline = after(milliseconds);
    pthread_cond_timedwait(condition, &pool.lock, &deadline);
}

static void note_failure(Grid *grid, const char *failure) {
    const char *none = NULL;
    if (failure) atomic_compare_exchange_strong(&grid->failure, &none, failure);
}

static bool should_stop(Scheduler *scheduler) {
    Grid *grid = pool.grid;
    if (scheduler == pool.launcher.scheduler && !grid->failure && host_interrupted()) note_failure(grid, INTERRUPTED);
    return grid->failure;
}

static void run_blocks(Scheduler *scheduler, Grid *grid) {
    for (uint64_t first; (first = atomic_fetch_add(&grid->next_block, grid->batch)) < grid->block_count;) {
        for (uint64_t number = first; number < first + grid->batch && number < grid->block_count; number++) {
            if (grid->failure) return;
            note_failure(grid, run_block(scheduler, grid->launch, number));
        }
    }
}

static void *help(void *opaque) {
    Worker *self = opaque;
    self->scheduler = scheduler_create(should_stop);
    if (!self->scheduler) return NULL;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!pool.wanted) pthread_cond_wait(&pool.work, &pool.lock);
        pool.wanted--;
        pool.busy++;
        self->is_busy = true;
        Grid *grid = pool.grid;
        pthread_mutex_unlock(&pool.lock);
        run_blocks(self->scheduler, grid);
        pthread_mutex_lock(&pool.lock);
        self->is_busy = false;
        if (--pool.busy == 0) pthread_cond_signal(&pool.done);
    }
}

// Sleeps once a whole tick has passed with no launch.
static void *watch_launcher(void *unused) {
    pthread_mutex_lock(&pool.lock);
    for (int delay = TICK_MILLISECONDS;;) {
        uint64_t seen = pool.launches;
        wait_at_most(&pool.watch, delay);
        delay = TICK_MILLISECONDS;
        if (seen != pool.launches) continue;
        for (pool.watcher_sleeps = !pool.grid; pool.watcher_sleeps;) pthread_cond_wait(&pool.watch, &pool.lock);
        if (seen == pool.launches && pool.launcher.is_busy && (host_may_interrupt() || pool.grid->failure) &&
            request_pause(pool.launcher.scheduler, pool.launcher.thread))
            delay = RETRY_MILLISECONDS;
    }
    return NULL;
}

// Our threads block the signals that the host program's own should get.
static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    static const int ours[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, PAUSE_SIGNAL};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT(ours); i++) sigdelset(&blocked, ours[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    if (started) pthread_detach(*thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void start_threads(const Grid *grid) {
    pthread_t watcher;
    if (!pool.has_watcher) pool.has_watcher = start_thread(&watcher, watch_launcher, NULL);
    if (grid->block_count == 1 || pool.has_helpers) return;
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    for (Worker *helper = pool.helpers; pool.helper_count < count - 1 && start_thread(&helper->thread, help, helper);
         helper++)
        pool.helper_count++;
    pool.has_helpers = true;
}

// The lock is held, but not while the host program is asked.
static void wait_for_helpers(Grid *grid) {
    while (pool.busy) {
        for (int i = 0; grid->failure && i < pool.helper_count; i++)
            if (pool.helpers[i].is_busy) request_pause(pool.helpers[i].scheduler, pool.helpers[i].thread);
        wait_at_most(&pool.done, grid->failure ? RETRY_MILLISECONDS : TICK_MILLISECONDS);
        if (!pool.busy) return;
        pthread_mutex_unlock(&pool.lock);
        should_stop(pool.launcher.scheduler);
        pthread_mutex_lock(&pool.lock);
    }
}

static kjit_status run_in_turn(Grid *grid) {
    if (!pool.launcher.scheduler) pool.launcher.scheduler = scheduler_create(should_stop);
    if (!pool.launcher.scheduler) return fail_no_memory();
    start_threads(grid);
    uint64_t workers = (uint64_t)pool.helper_count + 1;
    if (grid->launch->config->cooperative && grid->block_count > workers)
        return fail(KJIT_ERROR_LAUNCH,
                    "a cooperative launch runs all its blocks at once, and cpu runs %d, one on each core",
                    pool.helper_count + 1);
    grid->batch = grid->block_count / (16 * workers) + 1;

    pthread_mutex_lock(&pool.lock);
    pool.grid = grid;
    pool.launches++;
    pool.launcher.thread = pthread_self();
    pool.launcher.is_busy = true;
    pool.wanted = (int)(grid->block_count < workers ? grid->block_count : workers) - 1;
    if (pool.wanted) pthread_cond_broadcast(&pool.work);
    if (pool.watcher_sleeps) pthread_cond_signal(&pool.watch);
    pool.watcher_sleeps = false;
    pthread_mutex_unlock(&pool.lock);
    run_blocks(pool.launcher.scheduler, grid);
    pthread_mutex_lock(&pool.lock);
    pool.launcher.is_busy = false;
    pool.wanted = 0;
    wait_for_helpers(grid);
    pool.grid = NULL;
    pthread_mutex_unlock(&pool.lock);
    fflush(stdout);
    const char *failure = grid->failure;
    return failure ? fail(failure == INTERRUPTED ? KJIT_ERROR_INTERRUPTED : KJIT_ERROR_LAUNCH, "%s", failure) : KJIT_OK;
}

static bool take_turn(void) {
    struct timespec deadline = after(TICK_MILLISECONDS);
    return pthread_mutex_timedlock(&pool.turn, &deadline) == 0;
}

kjit_status run_grid(const CpuLaunch *launch) {
    static _Thread_local bool is_launching; // the host program may launch again from a signal's handler
    const uint32_t *size = launch->config->grid;
    Grid grid = {launch, .block_count = (uint64_t)size[0] * size[1] * size[2]};
    if (is_launching) return fail(KJIT_ERROR_LAUNCH, "this thread is in the middle of another launch on cpu");
    while (!take_turn())
        if (host_interrupted()) return fail(KJIT_ERROR_INTERRUPTED, "%s", INTERRUPTED);
    is_launching = true;
    kjit_status status = run_in_turn(&grid);
    is_launching = false;
    pthread_mutex_unlock(&pool.turn);
    return status;
}
