#include "cache/remote/store.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

#include "cache/remote/plugin.h"
#include "util/clock.h"

enum { MOST_STORES = 16, MOST_IDLE_CONNECTIONS = 8, LONGEST_PAUSE_SECONDS = 30, LEASELESS_SECONDS = 300 };

// The pauses between attempts double, and together outlast the second for which R2 refuses to write a key again.
enum { MOST_ATTEMPTS = 8, FAILURES_WHEN_DOWN = 4, UNPROVEN_SECONDS = 2 };
static const double FIRST_PAUSE_SECONDS = 0.02;

// The share of the timeout that a passing failure earns. By default that keeps a wait within a second, and gives a
// store 0.3 s away a third attempt.
static const double GRACE = 0.24;

enum { ROUND_TRIPS_TO_CONNECT = 5 }; // the name, TCP, two for TLS 1.2, and the request

struct Store {
    atomic_int references;
    const StoreKind *kind;
    json_t *settings; // never changed
    double timeout;
    _Atomic double leases_resume;
    atomic_int failures;    // attempts in a row that found it unreachable
    _Atomic double latency; // of its latest answer; 0 if it has given none
    char url[MAX_URL_BYTES];

    pthread_mutex_t lock; // guards all below
    void *idle[MOST_IDLE_CONNECTIONS];
    size_t idle_count;
    bool is_down, is_watched;
    Problem why_down;
};

void store_release(Store *store) {
    if (!store || atomic_fetch_sub(&store->references, 1) > 1) return;
    while (store->idle_count) store->kind->disconnect(store->idle[--store->idle_count]);
    json_decref(store->settings);
    free(store);
}

static Store *retain(Store *store) {
    atomic_fetch_add(&store->references, 1);
    return store;
}

// Temporary credentials change by the hour, so only the latest stores are kept.
static Store *shared_store(const StoreKind *kind, const Address *address, json_t *settings, double timeout) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Store *stores[MOST_STORES];
    static size_t next;
    Store *store = NULL, *dropped = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_STORES && stores[i]; i++)
        if (stores[i]->kind == kind && stores[i]->timeout == timeout && json_equal(stores[i]->settings, settings))
            store = stores[i];
    if (!store && (store = malloc(sizeof *store))) {
        *store = (Store){1, kind, json_incref(settings), timeout, .lock = PTHREAD_MUTEX_INITIALIZER};
        memcpy(store->url, address->shown, sizeof store->url);
        dropped = stores[next];
        stores[next] = store;
        next = (next + 1) % MOST_STORES;
    }
    if (store) retain(store);
    pthread_mutex_unlock(&lock);
    store_release(dropped);
    return store;
}

Store *store_open(const char *url, const json_t *variables, double timeout, Problem *problem) {
    Address address;
    if (!parse_address("KJIT_REMOTE", url, &address, problem) || !open_store_plugin(problem)) return NULL;
    for (size_t i = 0; i < COUNT(store_plugin->kinds); i++) {
        const StoreKind *kind = store_plugin->kinds[i];
        if (!one_of(address.scheme, kind->schemes)) continue;
        set_problem(problem, "KJIT_REMOTE's user or password is not UTF-8, or memory ran out");
        json_t *settings = kind->configure(&address, variables, problem);
        Store *store = settings ? shared_store(kind, &address, settings, timeout) : NULL;
        json_decref(settings);
        return store;
    }
    set_problem(problem, "KJIT_REMOTE must start with redis://, rediss://, s3://, https:// or http://");
    return NULL;
}

const char *store_url(const Store *store) { return store->url; }

bool store_takes_leases(const Store *store) { return monotonic_seconds() >= store->leases_resume; }
void store_pause_leases(Store *store) { store->leases_resume = monotonic_seconds() + LEASELESS_SECONDS; }

// After a failover the name leads to another server, while the old connections still lead to what is now a replica.
static void drop_idle_connections(Store *store) {
    pthread_mutex_lock(&store->lock);
    while (store->idle_count) store->kind->disconnect(store->idle[--store->idle_count]);
    pthread_mutex_unlock(&store->lock);
}

static StoreOutcome attempt(Store *store, Exchange *exchange) {
    pthread_mutex_lock(&store->lock);
    void *connection = store->idle_count ? store->idle[--store->idle_count] : NULL;
    pthread_mutex_unlock(&store->lock);
    exchange->may_pass = false;
    double start = monotonic_seconds();
    StoreOutcome outcome = store->kind->exchange(store->settings, &connection, exchange);
    exchange->may_pass &= outcome == STORE_REFUSED || outcome == STORE_UNREACHABLE;
    store->failures = outcome == STORE_UNREACHABLE ? store->failures + 1 : 0;
    if (outcome != STORE_UNREACHABLE) store->latency = monotonic_seconds() - start;
    if (exchange->may_pass && store->kind->fails_over) drop_idle_connections(store);
    if (!connection) return outcome;
    bool is_sound = exchange->may_pass ? !store->kind->fails_over : outcome != STORE_UNREACHABLE;
    pthread_mutex_lock(&store->lock);
    bool is_kept = is_sound && store->idle_count < MOST_IDLE_CONNECTIONS;
    if (is_kept) store->idle[store->idle_count++] = connection;
    pthread_mutex_unlock(&store->lock);
    if (!is_kept) store->kind->disconnect(connection);
    return outcome;
}

// Between half and all of it, so that hosts which failed together don't return together.
static double with_jitter(double seconds) {
    unsigned char random = 0;
    return getentropy(&random, sizeof random) == 0 ? seconds * (1 + random / 255.0) / 2 : seconds;
}

// Tries again while the failure may pass, and another attempt could end in time. `*failed_at` is 0 until one fails so.
static StoreOutcome exchange_now(Store *store, Exchange *exchange, _Atomic double *failed_at) {
    for (int attempts = 1;; attempts++) {
        double start = monotonic_seconds();
        StoreOutcome outcome = attempt(store, exchange);
        if (!exchange->may_pass || attempts == MOST_ATTEMPTS) return outcome;
        if (!atomic_exchange(failed_at, monotonic_seconds())) exchange->deadline += GRACE * store->timeout;
        double now = monotonic_seconds(), pause = with_jitter(FIRST_PAUSE_SECONDS * (1 << (attempts - 1)));
        double needed = store->latency ? fmin(store->latency, now - start) : now - start;
        if (now + pause + needed >= exchange->deadline) return outcome;
        uv_sleep((unsigned)(1000 * pause));
        // What has only ever failed may be no store at all, and is not worth the rest of a long timeout.
        double limit = monotonic_seconds() + (now - start) + UNPROVEN_SECONDS;
        if (!store->latency && exchange->verb == STORE_GET && limit < exchange->deadline) exchange->deadline = limit;
    }
}

// A new connection's handshakes take several round trips, so a late answer gets a second chance, on the same one.
static bool answers_in_time(Store *store) {
    for (int trial = 0; trial < 2; trial++) {
        double start = monotonic_seconds();
        Exchange probe = {STORE_HAS, {"probe"}, .deadline = start + ROUND_TRIPS_TO_CONNECT * store->timeout};
        if (attempt(store, &probe) == STORE_UNREACHABLE) return false;
        if (monotonic_seconds() - start < store->timeout) return true;
    }
    return false;
}

static bool start_detached(void *(*run)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
}

// Runs while the store is down, and somebody else still holds it.
static void *watch_for_recovery(void *opaque) {
    Store *store = opaque;
    bool goes_on = true;
    for (int pause = 1; goes_on; pause = 2 * pause < LONGEST_PAUSE_SECONDS ? 2 * pause : LONGEST_PAUSE_SECONDS) {
        uv_sleep(1000 * (unsigned)pause);
        bool is_up = answers_in_time(store);
        pthread_mutex_lock(&store->lock);
        store->is_down &= !is_up;
        goes_on = store->is_watched = store->is_down && store->references > 1;
        pthread_mutex_unlock(&store->lock);
    }
    store_release(store);
    return NULL;
}

static void mark_down(Store *store, const Problem *why) {
    pthread_mutex_lock(&store->lock);
    if (!store->is_watched && !(store->is_watched = start_detached(watch_for_recovery, retain(store))))
        store->references--;
    store->is_down = store->is_watched;
    store->why_down = *why;
    pthread_mutex_unlock(&store->lock);
}

static bool is_down(Store *store, Problem *why) {
    pthread_mutex_lock(&store->lock);
    bool down = store->is_down;
    if (down) *why = store->why_down;
    pthread_mutex_unlock(&store->lock);
    return down;
}

void store_try_again(Store *store) {
    pthread_mutex_lock(&store->lock);
    store->is_down = false;
    pthread_mutex_unlock(&store->lock);
}

// An exchange on its own thread. That thread and the caller each hold a reference.
typedef struct {
    atomic_int references;
    Store *store;
    Exchange exchange;
    StoreOutcome outcome;
    _Atomic double failed_at;
    atomic_bool is_done;
    int done; // an eventfd, which the thread writes to
} Call;

static void release_call(Call *call) {
    if (atomic_fetch_sub(&call->references, 1) > 1) return;
    store_release(call->store);
    free(call->exchange.data.data);
    close(call->done);
    free(call);
}

static void *run_call(void *opaque) {
    Call *call = opaque;
    call->outcome = exchange_now(call->store, &call->exchange, &call->failed_at);
    call->is_done = true;
    eventfd_write(call->done, 1);
    release_call(call);
    return NULL;
}

// Takes the exchange's data.
static Call *start_call(Store *store, Exchange *exchange) {
    Call *call = malloc(sizeof *call);
    if (call) {
        *call = (Call){2, retain(store), *exchange, .done = eventfd(0, EFD_CLOEXEC)};
        if (call->done >= 0 && start_detached(run_call, call)) return call;
        if (call->done >= 0) close(call->done);
        store->references--;
    }
    free(exchange->data.data);
    free(call);
    return NULL;
}

static bool finishes_by(const Call *call, double deadline) {
    for (double left; !call->is_done && (left = deadline - monotonic_seconds()) > 0;)
        poll(&(struct pollfd){.fd = call->done, .events = POLLIN}, 1, (int)(1000 * left) + 1);
    return call->is_done;
}

// Lateness says nothing when the exchange had only what others left of the timeout.
static bool shows_it_down(const Store *store, const Exchange *exchange, double start) {
    if (exchange->verb == STORE_CREATE) return false;
    if (exchange->may_pass) return store->failures >= FAILURES_WHEN_DOWN;
    return !equal(exchange->problem.text, TOO_SLOW) || exchange->deadline - start > 0.9 * store->timeout;
}

StoreOutcome store_exchange(Store *store, Exchange *exchange) {
    double start = monotonic_seconds();
    if (is_down(store, &exchange->problem)) {
        free(exchange->data.data);
        exchange->data = (Bytes){0};
        return STORE_UNREACHABLE;
    }
    Call *call = start_call(store, exchange);
    exchange->data = (Bytes){0};
    if (!call) {
        set_problem(&exchange->problem, "the daemon can't start another thread");
        return STORE_REFUSED;
    }
    StoreOutcome outcome = STORE_UNREACHABLE;
    set_problem(&exchange->problem, TOO_SLOW);
    if (finishes_by(call, exchange->deadline) ||
        (call->failed_at && finishes_by(call, exchange->deadline + GRACE * store->timeout))) {
        outcome = call->outcome;
        exchange->problem = call->exchange.problem;
        exchange->may_pass = call->exchange.may_pass;
    }
    // Failed attempts may have left the last one little more than the store's usual time, so its lateness says nothing.
    bool was_hurried = call->failed_at && monotonic_seconds() - call->failed_at < 2 * store->latency;
    if (was_hurried && equal(exchange->problem.text, TOO_SLOW)) exchange->may_pass = true;
    if (outcome == STORE_OK && exchange->verb == STORE_GET) {
        exchange->data = call->exchange.data;
        call->exchange.data = (Bytes){0};
    }
    release_call(call);
    if (outcome == STORE_UNREACHABLE && shows_it_down(store, exchange, start)) mark_down(store, &exchange->problem);
    return outcome;
}
