// A block's threads start in order on one fiber, each after the last has ended. Only when a thread has to wait does
// the next get a fiber of its own, so a kernel without barriers runs as a plain loop.
//
// A thread is unstarted, running, ready, waiting (at the barrier, for an exchange, or to converge) or ended. Ended
// threads are never waited for, as on a GPU.
//
// A kernel is stopped through a pause: a signal's handler switches to the thread's own stack, and later back or never.
// It does so only from the module's own code, which holds no lock. Anywhere else the request stands until the next
// wait, the next block or the next signal.
#include "client/c/device/cpu_block.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "client/c/device/cpu_checks.h"
#include "client/c/device/fiber.h"

enum { MAX_THREADS = 1024, WARP = KJIT_CPU_WARP };

typedef struct {
    Fiber *fiber;
    uint64_t value, *values; // what it gives to an exchange or the site where it converges; where it wants all values
    uint32_t mask, result;
} Thread;

typedef struct {
    uint32_t live, exchanging, converging; // sets of lanes
} Warp;

struct Scheduler {
    kjit_cpu_block block; // first, so that the kernel's pointer leads here
    const CpuLaunch *launch;
    bool (*should_stop)(Scheduler *);
    atomic_bool wants_pause;
    Fiber *paused;
    uint32_t count, started, live, current;
    uint32_t unstarted[3];
    bool has_waited; // until then nothing below is kept up
    Warp warps[MAX_THREADS / WARP];
    Thread threads[MAX_THREADS];
    uint16_t ready[MAX_THREADS], at_barrier[MAX_THREADS];
    uint32_t ready_head, ready_tail, barrier_count, barrier_votes;
    Fiber home, fibers[MAX_THREADS], *running;
    uint32_t fibers_made, fibers_used;
    char failure[768];
};

static void switch_to(Scheduler *s, Fiber *fiber) {
    Fiber *from = s->running;
    s->running = fiber;
    if (from != fiber) fiber_switch(from, fiber);
}

static void fail_block(kjit_cpu_block *block, const char *message) {
    Scheduler *s = (Scheduler *)block;
    snprintf(s->failure, sizeof s->failure, "%s (block (%u, %u, %u), thread (%u, %u, %u))", message, block->index[0],
             block->index[1], block->index[2], block->thread[0], block->thread[1], block->thread[2]);
    switch_to(s, &s->home);
}

static void pause_now(Scheduler *s) {
    s->paused = s->running;
    switch_to(s, &s->home);
}

static struct sigaction earlier_action;

static uintptr_t interrupted_code(const ucontext_t *context) {
#if defined __x86_64__
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined __aarch64__
    return context->uc_mcontext.pc;
#else
    return 0;
#endif
}

static void on_pause_signal(int number, siginfo_t *details, void *context) {
    if (details->si_code == SI_QUEUE && details->si_pid == getpid()) {
        Scheduler *s = details->si_value.sival_ptr;
        const CpuLibrary *library = s->running == &s->home ? NULL : s->launch->library;
        if (library && interrupted_code(context) - library->base < library->image_bytes) pause_now(s);
    } else if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    } else if (earlier_action.sa_flags & SA_SIGINFO) {
        earlier_action.sa_sigaction(number, details, context);
    } else {
        earlier_action.sa_handler(number);
    }
}

// The signal stays unblocked, since the handler may never return.
static void install_handler(void) {
    struct sigaction action = {.sa_sigaction = on_pause_signal, .sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER};
    sigaction(PAUSE_SIGNAL, &action, &earlier_action);
}

bool request_pause(Scheduler *s, pthread_t thread) {
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    pthread_once(&installed, install_handler);
    bool was_unanswered = atomic_exchange(&s->wants_pause, true);
    pthread_sigqueue(thread, PAUSE_SIGNAL, (union sigval){.sival_ptr = s});
    return was_unanswered;
}

static bool is_stopped(Scheduler *s) {
    s->wants_pause = false;
    if (!s->should_stop(s)) return false;
    snprintf(s->failure, sizeof s->failure, "stopped");
    return true;
}

static void check_access(kjit_cpu_block *block, const kjit_cpu_access *access) {
    Scheduler *s = (Scheduler *)block;
    char message[600];
    if (s->running == &s->home || lies_in(access, s->running->stack, FIBER_STACK_BYTES) ||
        lies_in(access, block, sizeof *block))
        return;
    if (!access_is_allowed(s->launch, access, message, sizeof message)) fail_block(block, message);
}

static void allow_access(kjit_cpu_block *block, const void *start, uint64_t size) {
    allow_allocation(((Scheduler *)block)->launch->library, start, size);
}

static void make_ready(Scheduler *s, uint32_t thread, uint32_t result) {
    s->threads[thread].result = result;
    s->ready[s->ready_tail++ % MAX_THREADS] = (uint16_t)thread;
}

static void open_barrier_if_full(Scheduler *s) {
    if (!s->barrier_count || s->barrier_count < s->live) return;
    for (uint32_t i = 0; i < s->barrier_count; i++) make_ready(s, s->at_barrier[i], s->barrier_votes);
    s->barrier_count = s->barrier_votes = 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// NOLINTNEXTLINE(bugprone-macro-parentheses): `lane` is a name to declare
#define EACH_LANE(lane, lanes)                                                                                         \
    for (uint32_t rest = (lanes), lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

static void complete_exchange_if_full(Scheduler *s, uint32_t warp_number, uint32_t mask) {
    Warp *warp = &s->warps[warp_number];
    Thread *threads = &s->threads[(size_t)warp_number * WARP];
    uint32_t lanes = mask & warp->live;
    if (lanes & ~warp->exchanging) return;
    uint64_t values[WARP] = {0};
    EACH_LANE(lane, lanes) {
        if ((threads[lane].mask & warp->live) != lanes) return;
        values[lane] = threads[lane].value;
    }
    warp->exchanging &= ~lanes;
    EACH_LANE(lane, lanes) {
        memcpy(threads[lane].values, values, sizeof values);
        make_ready(s, warp_number * WARP + lane, lanes);
    }
}

static void release_converged(Scheduler *s) {
    for (uint32_t number = 0; number * WARP < s->count; number++) {
        const Thread *threads = &s->threads[(size_t)number * WARP];
        for (Warp *warp = &s->warps[number]; warp->converging;) {
            uint32_t together = 0;
            uint64_t site = threads[__builtin_ctz(warp->converging)].value;
            EACH_LANE(lane, warp->converging) together |= (uint32_t)(threads[lane].value == site) << lane;
            EACH_LANE(lane, together) make_ready(s, number * WARP + lane, together);
            warp->converging &= ~together;
        }
    }
}

static void start_thread(Scheduler *s) {
    s->current = s->started++;
    memcpy(s->block.thread, s->unstarted, sizeof s->unstarted);
    for (int axis = 0; axis < 3 && ++s->unstarted[axis] == s->block.size[axis]; axis++) s->unstarted[axis] = 0;
}

static void run_fiber(void *scheduler);

static void start_fiber(Scheduler *s) {
    if (s->fibers_used == s->fibers_made) {
        if (!fiber_create(&s->fibers[s->fibers_made], run_fiber, s)) {
            fail_block(&s->block, "out of memory for a thread's stack");
            return;
        }
        s->fibers_made++;
    }
    start_thread(s);
    switch_to(s, &s->fibers[s->fibers_used++]);
}

// Called when the current thread can't go on.
static void run_another(Scheduler *s) {
    if (s->ready_head == s->ready_tail && s->started < s->count) {
        start_fiber(s);
        return;
    }
    if (s->ready_head == s->ready_tail && s->has_waited) release_converged(s);
    if (s->ready_head != s->ready_tail) {
        s->current = s->ready[s->ready_head++ % MAX_THREADS];
        switch_to(s, s->threads[s->current].fiber);
    } else if (s->has_waited && s->live) {
        fail_block(&s->block, "deadlock: threads wait at a barrier or warp operation that others never reach");
    } else {
        switch_to(s, &s->home);
    }
}

static void run_fiber(void *scheduler) {
    for (Scheduler *s = scheduler;;) {
        s->launch->entry(&s->block, s->launch->arguments);
        run_another(s);
    }
}

// At a block's first wait, every earlier thread has ended and every later one is unstarted.
static Thread *prepare_to_wait(Scheduler *s) {
    if (atomic_load_explicit(&s->wants_pause, memory_order_relaxed)) pause_now(s);
    if (!s->has_waited) {
        s->has_waited = true;
        s->live = s->count - s->current;
        s->barrier_count = s->barrier_votes = 0;
        memset(s->warps, 0, sizeof s->warps);
        for (uint32_t i = s->current; i < s->count; i++) s->warps[i / WARP].live |= 1U << i % WARP;
    }
    s->threads[s->current].fiber = s->running;
    return &s->threads[s->current];
}

static uint32_t wait_for_result(Scheduler *s, const Thread *thread) {
    uint32_t position[3];
    memcpy(position, s->block.thread, sizeof position);
    run_another(s);
    memcpy(s->block.thread, position, sizeof position);
    return thread->result;
}

static int barrier(kjit_cpu_block *block, int predicate) {
    Scheduler *s = (Scheduler *)block;
    Thread *thread = prepare_to_wait(s);
    s->at_barrier[s->barrier_count++] = (uint16_t)s->current;
    s->barrier_votes += predicate != 0;
    open_barrier_if_full(s);
    return (int)wait_for_result(s, thread);
}

static uint32_t exchange(kjit_cpu_block *block, uint32_t mask, uint64_t value, uint64_t *values) {
    Scheduler *s = (Scheduler *)block;
    Thread *thread = prepare_to_wait(s);
    uint32_t lane = 1U << s->current % WARP;
    *thread = (Thread){thread->fiber, value, values, mask | lane, 0};
    s->warps[s->current / WARP].exchanging |= lane;
    complete_exchange_if_full(s, s->current / WARP, thread->mask);
    return wait_for_result(s, thread);
}

static uint32_t converge(kjit_cpu_block *block, uint64_t site) {
    Scheduler *s = (Scheduler *)block;
    Thread *thread = prepare_to_wait(s);
    thread->value = site;
    s->warps[s->current / WARP].converging |= 1U << s->current % WARP;
    return wait_for_result(s, thread);
}

static void end_thread(Scheduler *s) {
    uint32_t number = s->current / WARP;
    Warp *warp = &s->warps[number];
    warp->live &= ~(1U << s->current % WARP);
    s->live--;
    open_barrier_if_full(s);
    EACH_LANE(lane, warp->exchanging) {
        if (warp->exchanging >> lane & 1) complete_exchange_if_full(s, number, s->threads[number * WARP + lane].mask);
    }
}

static int next_thread(kjit_cpu_block *block) {
    Scheduler *s = (Scheduler *)block;
    if (s->has_waited) end_thread(s);
    if (s->started == s->count) return 0;
    start_thread(s);
    return 1;
}

Scheduler *scheduler_create(bool (*should_stop)(Scheduler *)) {
    Scheduler *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->block = (kjit_cpu_block){.barrier = barrier,
                                .exchange = exchange,
                                .converge = converge,
                                .fail = fail_block,
                                .next_thread = next_thread,
                                .check = check_access,
                                .allow = allow_access};
    s->should_stop = should_stop;
    s->running = &s->home;
    return s;
}

const char *run_block(Scheduler *s, const CpuLaunch *launch, uint64_t number) {
    const kjit_launch_config *config = launch->config;
    if (s->wants_pause && is_stopped(s)) return s->failure;
    for (int axis = 0; axis < 3; axis++) {
        s->block.size[axis] = config->block[axis];
        s->block.grid[axis] = config->grid[axis];
        s->block.index[axis] = (uint32_t)(number % config->grid[axis]);
        number /= config->grid[axis];
        s->unstarted[axis] = 0;
    }
    s->launch = launch;
    s->count = config->block[0] * config->block[1] * config->block[2];
    s->started = s->fibers_used = s->ready_head = s->ready_tail = 0;
    s->has_waited = false;
    s->failure[0] = '\0';
    start_fiber(s);
    for (Fiber *paused; (paused = s->paused);) {
        s->paused = NULL;
        if (!is_stopped(s)) switch_to(s, paused);
    }
    if (!s->failure[0]) return NULL;
    while (s->fibers_made) fiber_destroy(&s->fibers[--s->fibers_made]); // they are stuck in the middle of the kernel
    return s->failure;
}
