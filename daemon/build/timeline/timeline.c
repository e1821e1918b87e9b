#include "daemon/build/timeline/timeline.h"

#include "util/clock.h"

const char *const BUILD_KINDS[] = {[BUILD_EXTENSION] = "extension",
                                   [BUILD_WARM] = "warm",
                                   [BUILD_COMMAND] = "command",
                                   [BUILD_RUN] = "run",
                                   [BUILD_FIRST_USE] = "first_use"};

// Steps whose products depend on the installation and the flags alone, so that later builds find them.
static const struct {
    const char *kind, *description;
} SETUPS[] = {
    {"headers", "precompiling headers"}, {"index", "reading PyTorch's headers"},   {"macros", "listing macros"},
    {"helper", "building support code"}, {"toolchain", "examining the toolchain"},
};

const char *describe_setup(const char *kind) {
    for (size_t i = 0; i < COUNT(SETUPS); i++)
        if (equal(kind, SETUPS[i].kind)) return SETUPS[i].description;
    return NULL;
}

static _Thread_local double counted_seconds;

static double take_thread_seconds(void) {
    double before = counted_seconds;
    counted_seconds = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    return counted_seconds - before;
}

static void free_timeline(void *opaque) {
    Timeline *timeline = opaque;
    arena_free(&timeline->arena);
    pthread_mutex_destroy(&timeline->lock);
}

// NULL, with nothing locked, when the request has none.
static Timeline *lock_timeline(const Request *request) {
    Timeline *timeline = request->timeline;
    if (timeline) pthread_mutex_lock(&timeline->lock);
    return timeline;
}

void start_timeline(Task *task, BuildKind kind, const char *name, size_t expected_parts) {
    Timeline *timeline = NEW(task->arena, Timeline);
    *timeline = (Timeline){.lock = PTHREAD_MUTEX_INITIALIZER,
                           .kind = kind,
                           .name = arena_format(task->arena, "%s", name),
                           .expected_parts = expected_parts};
    take_thread_seconds();
    task->request->timeline = arena_own(task->arena, free_timeline, timeline);
}

void set_timed_files(Task *task, Strings paths) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return;
    EACH(path, paths) PUSH(&timeline->arena, &timeline->files, (TimedFile){.path = *path});
    pthread_mutex_unlock(&timeline->lock);
}

void count_own_time(Task *task) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return;
    const Account *account = &task->account;
    double *total = account->is_setup ? &timeline->own_setup_seconds
                    : account->file   ? &timeline->files.items[account->file - 1].own_seconds
                                      : &timeline->own_seconds;
    *total += take_thread_seconds();
    pthread_mutex_unlock(&timeline->lock);
}

void switch_account(Task *task, Account account) {
    count_own_time(task);
    task->account = account;
}

void work_for_file(Task *task, const char *path) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return;
    Account account = task->account;
    account.file = 0;
    EACH(file, timeline->files) {
        if (!path || !equal(file->path, path)) continue;
        account.file = (size_t)(file - timeline->files.items) + 1;
        file->is_done = false;
    }
    pthread_mutex_unlock(&timeline->lock);
    switch_account(task, account);
}

void mark_file_done(Task *task) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return;
    if (task->account.file) timeline->files.items[task->account.file - 1].is_done = true;
    pthread_mutex_unlock(&timeline->lock);
}

void mark_part_done(Task *task) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return;
    timeline->parts_done++;
    pthread_mutex_unlock(&timeline->lock);
}

Account work_for_step(Task *task, const char *kind, const char *name) {
    Account before = task->account;
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return before;
    Account account = {.file = before.file,
                       .kind = kind,
                       .name = arena_format(&timeline->arena, "%s", name),
                       .is_setup = before.is_setup || describe_setup(kind)};
    pthread_mutex_unlock(&timeline->lock);
    switch_account(task, account);
    return before;
}

static Span *begin_span(Task *task, const char *stage, bool is_wait) {
    Timeline *timeline = lock_timeline(task->request);
    if (!timeline) return NULL;
    Span *span = NEW(&timeline->arena, Span);
    *span = (Span){.account = task->account,
                   .stage = arena_format(&timeline->arena, "%s", stage),
                   .is_wait = is_wait,
                   .start = monotonic_seconds() - task->request->arrived};
    PUSH(&timeline->arena, &timeline->spans, span);
    pthread_mutex_unlock(&timeline->lock);
    return span;
}

Span *begin_stage(Task *task, const char *stage) { return begin_span(task, stage, false); }
Span *begin_wait(Task *task, const char *stage) { return begin_span(task, stage, true); }

void end_span(Task *task, Span *span, double processor_seconds) {
    Timeline *timeline = span ? lock_timeline(task->request) : NULL;
    if (!timeline) return;
    span->end = monotonic_seconds() - task->request->arrived;
    span->processor_seconds = processor_seconds;
    pthread_mutex_unlock(&timeline->lock);
}
