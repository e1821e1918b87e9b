#include "cache/remote/lease.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "util/clock.h"

enum { RENEWAL_SECONDS = 1, SILENCE_SECONDS = 4, LONG_DEAD_SECONDS = 120, LONGEST_WAIT_SECONDS = 300 };
enum { MAX_LEASE_BYTES = 256 };

// A waiter pauses for a share of the time that it has waited, which bounds both its requests and its lateness.
static const double SHORTEST_PAUSE = 0.02, LONGEST_PAUSE = 1, PAUSES_SHARE = 0.25;

struct Lease {
    Remote *remote;
    ObjectName name;
    double first_renewal;
    pthread_t renewer;
    uv_mutex_t lock;
    uv_cond_t changed;
    bool has_ended;
};

static ObjectName lease_name(const Key *request, Bytes list) {
    ObjectName name;
    snprintf(name.text, sizeof name.text, "%s-%.16s.lease", request->hex, key_of(list.data, list.size).hex);
    return name;
}

// A lease holds {"time": the holder's clock, "ended": BOOL}.
static bool describe_lease(const Remote *remote, double time, bool has_ended, Exchange *exchange) {
    json_t *state = json_pack("{s:f,s:b}", "time", time, "ended", has_ended);
    bool is_sealed = seal_json(&remote->signer, exchange->name.text, state, &exchange->data);
    json_decref(state);
    return is_sealed;
}

static void rewrite(const Lease *lease, bool has_ended) {
    Exchange put = {STORE_PUT, lease->name, .is_brief = true,
                    .deadline = monotonic_seconds() + upload_seconds(lease->remote, 0)};
    if (describe_lease(lease->remote, wall_seconds(), has_ended, &put)) store_exchange(lease->remote->store, &put);
}

static bool ends_by(Lease *lease, double deadline) {
    uv_mutex_lock(&lease->lock);
    for (double left; !lease->has_ended && (left = deadline - monotonic_seconds()) > 0;)
        uv_cond_timedwait(&lease->changed, &lease->lock, (uint64_t)(1e9 * left));
    bool has_ended = lease->has_ended;
    uv_mutex_unlock(&lease->lock);
    return has_ended;
}

static void *keep_renewing(void *opaque) {
    Lease *lease = opaque;
    for (double due = lease->first_renewal; !ends_by(lease, due); due = monotonic_seconds() + RENEWAL_SECONDS)
        rewrite(lease, false);
    return NULL;
}

static Lease *hold(Remote *remote, const ObjectName *name, double first_renewal) {
    Lease *lease = malloc(sizeof *lease);
    if (!lease) return NULL;
    *lease = (Lease){remote_retain(remote), *name, first_renewal, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (uv_cond_init(&lease->changed) == 0 && pthread_create(&lease->renewer, NULL, keep_renewing, lease) == 0)
        return lease;
    remote_release(remote);
    free(lease);
    return NULL;
}

void lease_end(Lease *lease) {
    if (!lease) return;
    uv_mutex_lock(&lease->lock);
    lease->has_ended = true;
    uv_cond_signal(&lease->changed);
    uv_mutex_unlock(&lease->lock);
    pthread_join(lease->renewer, NULL);
    uv_cond_destroy(&lease->changed);
    rewrite(lease, true);
    remote_release(lease->remote);
    free(lease);
}

typedef enum {
    LEASE_ABSENT,
    LEASE_UNKNOWN, // no trusted key signed it, or the store failed
    LEASE_HELD,
    LEASE_PAST, // it has ended, or its holder has died
} LeaseState;

typedef struct {
    Remote *remote;
    ObjectName name;
    double time; // in the lease, at the latest look
    Contest contest;
} Contender;

static void note_failure(Contender *contender, const Exchange *exchange) {
    contender->contest.has_failed = true;
    contender->contest.problem = exchange->problem;
    cache_count(contender->remote->cache, COUNTER_REMOTE_ERRORS, 1);
}

static LeaseState look(Contender *contender, double deadline) {
    Remote *remote = contender->remote;
    Exchange get = {STORE_GET, contender->name, .limit = sealed_bound(MAX_LEASE_BYTES), .deadline = deadline};
    StoreOutcome outcome = store_exchange(remote->store, &get);
    if (is_error(outcome)) note_failure(contender, &get);
    if (outcome == STORE_UNREACHABLE && equal(get.problem.text, TOO_SLOW)) store_pause_leases(remote->store);
    if (outcome != STORE_OK) return outcome == STORE_ABSENT ? LEASE_ABSENT : LEASE_UNKNOWN;
    const char *why;
    json_t *lease = unseal_json(&remote->trusted, get.name.text, get.data, MAX_LEASE_BYTES, &why);
    contender->time = get_number(lease, "time");
    bool is_past = get_flag(lease, "ended") || wall_seconds() - contender->time > LONG_DEAD_SECONDS;
    LeaseState state = !lease ? LEASE_UNKNOWN : is_past ? LEASE_PAST : LEASE_HELD;
    json_decref(lease);
    free(get.data.data);
    return state;
}

static LeaseState look_again(Contender *contender) {
    return look(contender, monotonic_seconds() + contender->remote->timeout);
}

// Gives the state of a rival's lease, and else LEASE_ABSENT.
static LeaseState create(Contender *contender, double deadline) {
    Remote *remote = contender->remote;
    double time = wall_seconds();
    Exchange create = {STORE_CREATE, contender->name, .is_brief = true, .deadline = deadline};
    if (!describe_lease(remote, time, false, &create)) return LEASE_ABSENT;
    StoreOutcome outcome = store_exchange(remote->store, &create);
    // Some stores keep the losers of a race waiting, and an attempt that seemed to fail may have made the lease.
    if (outcome == STORE_UNREACHABLE || outcome == STORE_TAKEN) {
        LeaseState state = look_again(contender);
        if (state == LEASE_ABSENT ? outcome == STORE_TAKEN : contender->time != time) return state;
        if (outcome == STORE_UNREACHABLE) store_pause_leases(remote->store);
        if (state != LEASE_ABSENT) outcome = STORE_OK;
    }
    if (outcome == STORE_REFUSED && create.may_pass) store_pause_leases(remote->store); // it has cost the timeout
    if (outcome == STORE_OK)
        contender->contest.lease = hold(remote, &contender->name, monotonic_seconds() + RENEWAL_SECONDS);
    else
        note_failure(contender, &create);
    return LEASE_ABSENT;
}

static void wait_for_holder(Contender *contender, Cancellation cancellation) {
    double start = monotonic_seconds(), now = start, last_change = start;
    while (!cancellation.is_over(cancellation.context)) {
        if (now - last_change > SILENCE_SECONDS || now - start > LONGEST_WAIT_SECONDS) {
            store_pause_leases(contender->remote->store);
            return;
        }
        uv_sleep((unsigned)(1000 * fmin(fmax(PAUSES_SHARE * (now - start), SHORTEST_PAUSE), LONGEST_PAUSE)));
        now = monotonic_seconds();
        double time_before = contender->time;
        if (look_again(contender) != LEASE_HELD) return;
        if (contender->time != time_before) last_change = now;
    }
}

// It looks before it creates, as a write costs many reads, and a plain web server would replace the holder's lease.
Contest contend_for_lease(Remote *remote, const Key *request, Bytes list, double deadline, Cancellation cancellation) {
    if (!store_takes_leases(remote->store)) return (Contest){0};
    Contender contender = {remote, lease_name(request, list)};
    LeaseState state = look(&contender, deadline);
    if (state == LEASE_ABSENT && remote->uploads) state = create(&contender, deadline);
    if (state == LEASE_HELD) wait_for_holder(&contender, cancellation);
    contender.contest.list_may_have_grown = state == LEASE_HELD || state == LEASE_PAST;
    contender.contest.is_vacant = state == LEASE_PAST;
    return contender.contest;
}

Lease *lease_take_over(Remote *remote, const Key *request, Bytes list) {
    ObjectName name = lease_name(request, list);
    return hold(remote, &name, monotonic_seconds());
}
