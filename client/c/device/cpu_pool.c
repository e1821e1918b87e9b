#include "client/c/device/cpu_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "protocol/error.h"

typedef struct {
    kjit_cpu_entry *entry;
    const kjit_launch_config *config;
    void **arguments;
    uint64_t block_count, batch;
    _Atomic uint64_t next_block;
    _Atomic(const char *) failure;
} Grid;

// The launching thread works too, with a scheduler that goes with `turn`.
typedef struct {
    pthread_mutex_t turn, lock;
    pthread_cond_t work, done;
    Scheduler *launchers;
    Grid *grid;
    int helpers, wanted, busy;
    bool started;
} Pool;

#define NEW_POOL                                                                                                       \
    {                                                                                                                  \
        .turn = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER,        \
        .done = PTHREAD_COND_INITIALIZER                                                                               \
    }
static Pool pool = NEW_POOL;

static void forget_threads(void) { pool = (Pool)NEW_POOL; }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

static void run_blocks(Scheduler *scheduler, Grid *grid) {
    for (uint64_t first; (first = atomic_fetch_add(&grid->next_block, grid->batch)) < grid->block_count;) {
        for (uint64_t number = first; number < first + grid->batch && number < grid->block_count; number++) {
            if (grid->failure) return;
            const char *failure = run_block(scheduler, grid->entry, grid->config, number, grid->arguments),
                       *none = NULL;
            if (failure) atomic_compare_exchange_strong(&grid->failure, &none, failure);
        }
    }
}

static void *help(void *unused) {
    Scheduler *scheduler = scheduler_create();
    if (!scheduler) return NULL;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!pool.wanted) pthread_cond_wait(&pool.work, &pool.lock);
        pool.wanted--;
        pool.busy++;
        Grid *grid = pool.grid;
        pthread_mutex_unlock(&pool.lock);
        run_blocks(scheduler, grid);
        pthread_mutex_lock(&pool.lock);
        if (--pool.busy == 0) pthread_cond_signal(&pool.done);
    }
}

// Helpers block the signals that the host program's own threads should get.
static void start_helpers(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    sigset_t blocked, before;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < COUNT(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    for (pthread_t thread; pool.helpers < count - 1 && pthread_create(&thread, NULL, help, NULL) == 0; pool.helpers++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pool.started = true;
}

static kjit_status run_in_turn(Grid *grid) {
    if (!pool.launchers) pool.launchers = scheduler_create();
    if (!pool.launchers) return fail_no_memory();
    if (grid->block_count > 1 && !pool.started) start_helpers();
    grid->batch = grid->block_count / (16 * ((uint64_t)pool.helpers + 1)) + 1;

    pthread_mutex_lock(&pool.lock);
    pool.grid = grid;
    pool.wanted = grid->block_count > (uint64_t)pool.helpers ? pool.helpers : (int)grid->block_count - 1;
    if (pool.wanted) pthread_cond_broadcast(&pool.work);
    pthread_mutex_unlock(&pool.lock);
    run_blocks(pool.launchers, grid);
    pthread_mutex_lock(&pool.lock);
    pool.wanted = 0;
    while (pool.busy) pthread_cond_wait(&pool.done, &pool.lock);
    pool.grid = NULL;
    pthread_mutex_unlock(&pool.lock);
    fflush(stdout);
    return grid->failure ? fail(KJIT_ERROR_LAUNCH, "%s", grid->failure) : KJIT_OK;
}

kjit_status run_grid(kjit_cpu_entry *entry, const kjit_launch_config *config, void **arguments) {
    Grid grid = {entry, config, arguments,
                 .block_count = (uint64_t)config->grid[0] * config->grid[1] * config->grid[2]};
    pthread_mutex_lock(&pool.turn);
    kjit_status status = run_in_turn(&grid);
    pthread_mutex_unlock(&pool.turn);
    return status;
}
