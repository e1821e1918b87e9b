#include "daemon/server/bookkeeping.h"

#include <uv.h>

#include "cache/upkeep.h"
#include "util/clock.h"

enum { DELAY_MILLISECONDS = 100, RECENT_SECONDS = 60, NO_LIMIT = -1 };

static struct {
    Cache *cache;
    uv_timer_t timer;
    uv_work_t work;
    bool is_working;
    _Atomic long long limit; // of the latest request that stored, until it has been applied
} books = {.limit = NO_LIMIT};

// Other hosts fill the cache too, unknown to our index.
static void keep_books(uv_work_t *work) {
    cache_flush(books.cache);
    long long limit = atomic_exchange(&books.limit, NO_LIMIT);
    if (limit == NO_LIMIT || !cache_is_due_to_reconcile(books.cache)) return;
    cache_reconcile(books.cache);
    cache_trim(books.cache, limit, wall_seconds() - RECENT_SECONDS);
}

static void on_kept(uv_work_t *work, int status) { books.is_working = false; }

static void on_due(uv_timer_t *timer) {
    if (books.is_working) return;
    uv_timer_stop(timer);
    books.is_working = uv_queue_work(timer->loop, &books.work, keep_books, on_kept) == 0;
}

void bookkeeping_start(Cache *cache) {
    books.cache = cache;
    uv_timer_init(uv_default_loop(), &books.timer);
}

void bookkeeping_after(const Request *answered) {
    if (answered->has_stored) books.limit = answered->cache_limit;
    if (!uv_is_active((uv_handle_t *)&books.timer))
        uv_timer_start(&books.timer, on_due, DELAY_MILLISECONDS, DELAY_MILLISECONDS);
}

void bookkeeping_finish(void) {
    uv_timer_stop(&books.timer);
    while (books.is_working) uv_run(uv_default_loop(), UV_RUN_ONCE);
}
