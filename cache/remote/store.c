#include "cache/remote/store.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/remote/threads.h"

static const StoreKind *const KINDS[] = {&REDIS_STORE, &S3_STORE, &HTTP_STORE};

enum { MOST_STORES = 16, MOST_IDLE_CONNECTIONS = 8, LONGEST_PAUSE_SECONDS = 30, LEASELESS_SECONDS = 300 };

// The pauses between attempts double, and together outlast the second for which R2 refuses to write a key again.
enum { MOST_ATTEMPTS = 8, FAILURES_WHEN_DOWN = 4, UNPROVEN_SECONDS = 2 };
static const double FIRST_PAUSE_SECONDS = 0.02;

struct Store {
    atomic_int references;
    const StoreKind *kind;
    json_t *settings; // never changed
    double timeout;
    _Atomic double leases_resume;
    atomic_int failures; // attempts in a row that found it unreachable
    atomic_bool has_answered;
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
    if (!parse_address("KJIT_REMOTE", url, &address, problem)) return NULL;
    for (size_t i = 0; i < COUNT(KINDS); i++) {
        if (!one_of(address.scheme, KINDS[i]->schemes)) continue;
        set_problem(problem, "KJIT_REMOTE's user or password is not UTF-8, or memory ran out");
        json_t *settings = KINDS[i]->configure(&address, variables, problem);
        Store *store = settings ? shared_store(KINDS[i], &address, settings, timeout) : NULL;
        json_decref(settings);
        return store;
    }
    set_problem(problem, "KJIT_REMOTE must start with redis://, s3://, https:// or http://");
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
    StoreOutcome outcome = store->kind->exchange(store->settings, &connection, exchange);
    exchange->may_pass &= outcome == STORE_REFUSED || outcome == STORE_UNREACHABLE;
    store->failures = outcome == STORE_UNREACHABLE ? store->failures + 1 : 0;
    if (outcome != STORE_UNREACHABLE) store->has_answered = true;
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

// Tries again while the failure may pass, and an attempt as long as the last would end in time.
static StoreOutcome exchange_now(Store *store, Exchange *exchange) {
    for (int attempts = 1;; attempts++) {
        double start = monotonic_seconds();
        StoreOutcome outcome = attempt(store, exchange);
        if (!exchange->may_pass || attempts == MOST_ATTEMPTS) return outcome;
        double now = monotonic_seconds(), pause = with_jitter(FIRST_PAUSE_SECONDS * (1 << (attempts - 1)));
        if (now + pause + (now - start) >= exchange->deadline) return outcome;
        sleep_for(pause);
        // What has only ever failed may be no store at all, and is not worth the rest of a long timeout.
        double limit = monotonic_seconds() + (now - start) + UNPROVEN_SECONDS;
        if (!store->has_answered && exchange->verb == STORE_GET && limit < exchange->deadline)
            exchange->deadline = limit;
    }
}

static bool answers_in_time(Store *store) {
    Exchange probe = {STORE_HAS, {"probe"}, .deadline = monotonic_seconds() + store->timeout};
    return attempt(store, &probe) != STORE_UNREACHABLE && monotonic_seconds() < probe.deadline;
}

// Runs while the store is down, and somebody else still holds it.
static void *watch_for_recovery(void *opaque) {
    Store *store = opaque;
    bool goes_on = true;
    for (int pause = 1; goes_on; pause = 2 * pause < LONGEST_PAUSE_SECONDS ? 2 * pause : LONGEST_PAUSE_SECONDS) {
        sleep_for(pause);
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
    Event done;
} Call;

static void release_call(Call *call) {
    if (atomic_fetch_sub(&call->references, 1) > 1) return;
    store_release(call->store);
    free(call->exchange.data.data);
    free(call);
}

static void *run_call(void *opaque) {
    Call *call = opaque;
    call->outcome = exchange_now(call->store, &call->exchange);
    event_signal(&call->done);
    release_call(call);
    return NULL;
}

// Takes the exchange's data.
static Call *start_call(Store *store, Exchange *exchange) {
    Call *call = malloc(sizeof *call);
    if (call) {
        *call = (Call){2, retain(store), *exchange};
        event_init(&call->done);
        if (start_detached(run_call, call)) return call;
        store->references--;
    }
    free(exchange->data.data);
    free(call);
    return NULL;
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
    if (event_wait(&call->done, exchange->deadline)) {
        outcome = call->outcome;
        exchange->problem = call->exchange.problem;
        exchange->may_pass = call->exchange.may_pass;
    }
    if (outcome == STORE_OK && exchange->verb == STORE_GET) {
        exchange->data = call->exchange.data;
        call->exchange.data = (Bytes){0};
    }
    release_call(call);
    if (outcome == STORE_UNREACHABLE && shows_it_down(store, exchange, start)) mark_down(store, &exchange->problem);
    return outcome;
}
