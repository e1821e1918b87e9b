#include "cache/remote/lease.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cache/remote/threads.h"

enum { RENEWAL_SECONDS = 1, SILENCE_SECONDS = 4, LONG_DEAD_SECONDS = 120, LONGEST_WAIT_SECONDS = 300 };
enum { MAX_LEASE_BYTES = 256 };

// A waiter pauses for a share of the time that it has waited, which bounds both its requests and its lateness.
static const double SHORTEST_PAUSE = 0.02, LONGEST_PAUSE = 1, PAUSES_SHARE = 0.25;

struct Lease {
    Remote *remote;
    ObjectName name;
    double first_renewal;
    pthread_t renewer;
    Event ended;
};

ObjectName lease_name(const Key *request, Bytes list) {
    ObjectName name;
    snprintf(name.text, sizeof name.text, "%s-%.16s.lease", request->hex, key_of(list.data, list.size).hex);
    return name;
}

// A lease holds {"time": the holder's clock, "ended": BOOL}.
static bool describe_lease(const Remote *remote, bool has_ended, Exchange *exchange) {
    json_t *state = json_pack("{s:f,s:b}", "time", wall_seconds(), "ended", has_ended);
    bool is_sealed = seal_json(&remote->signer, exchange->name.text, state, &exchange->data);
    json_decref(state);
    return is_sealed;
}

static void rewrite(const Lease *lease, bool has_ended) {
    Exchange put = {STORE_PUT, lease->name, .is_brief = true,
                    .deadline = monotonic_seconds() + upload_seconds(lease->remote, 0)};
    if (describe_lease(lease->remote, has_ended, &put)) store_exchange(lease->remote->store, &put);
}

static void *keep_renewing(void *opaque) {
    Lease *lease = opaque;
    for (double due = lease->first_renewal; !event_wait(&lease->ended, due);
         due = monotonic_seconds() + RENEWAL_SECONDS)
        rewrite(lease, false);
    return NULL;
}

static Lease *hold(Remote *remote, const ObjectName *name, double first_renewal) {
    Lease *lease = malloc(sizeof *lease);
    if (!lease) return NULL;
    *lease = (Lease){remote_retain(remote), *name, first_renewal};
    event_init(&lease->ended);
    if (pthread_create(&lease->renewer, NULL, keep_renewing, lease) == 0) return lease;
    remote_release(remote);
    free(lease);
    return NULL;
}

StoreOutcome lease_create(Remote *remote, const ObjectName *name, double deadline, Lease **lease, Problem *problem) {
    Exchange create = {STORE_CREATE, *name, .is_brief = true, .deadline = deadline};
    if (!describe_lease(remote, false, &create)) return STORE_OK;
    StoreOutcome outcome = remote_exchange(remote, &create);
    if (outcome == STORE_OK) *lease = hold(remote, name, monotonic_seconds() + RENEWAL_SECONDS);
    *problem = create.problem;
    return outcome;
}

Lease *lease_take_over(Remote *remote, const ObjectName *name) { return hold(remote, name, monotonic_seconds()); }

void lease_end(Lease *lease) {
    if (!lease) return;
    event_signal(&lease->ended);
    pthread_join(lease->renewer, NULL);
    rewrite(lease, true);
    remote_release(lease->remote);
    free(lease);
}

// LEASE_WAITED stands for one that is held, whose time it sets.
static LeaseWait look_at(Remote *remote, const ObjectName *name, double deadline, double *time, Problem *problem) {
    Exchange get = {STORE_GET, *name, .limit = sealed_bound(MAX_LEASE_BYTES), .deadline = deadline};
    StoreOutcome outcome = remote_exchange(remote, &get);
    *problem = get.problem;
    if (outcome != STORE_OK) return is_error(outcome) ? LEASE_ERROR : LEASE_NONE;
    const char *why;
    json_t *state = unseal_json(&remote->trusted, name->text, get.data, MAX_LEASE_BYTES, &why);
    *time = get_number(state, "time");
    bool is_past = get_flag(state, "ended") || wall_seconds() - *time > LONG_DEAD_SECONDS;
    LeaseWait found = !state ? LEASE_NONE : is_past ? LEASE_PAST : LEASE_WAITED;
    json_decref(state);
    free(get.data.data);
    return found;
}

LeaseWait lease_wait(Remote *remote, const ObjectName *name, double deadline, Cancellation cancellation,
                     Problem *problem) {
    double time, latest_time, start = monotonic_seconds(), last_change = start;
    LeaseWait found = look_at(remote, name, deadline, &latest_time, problem);
    if (found != LEASE_WAITED) return found;
    for (double now = start; found == LEASE_WAITED && !cancellation.is_over(cancellation.context);) {
        if (now - start > LONGEST_WAIT_SECONDS) break;
        if (now - last_change > SILENCE_SECONDS) return LEASE_PAST; // its holder has died
        sleep_for(fmin(fmax(PAUSES_SHARE * (now - start), SHORTEST_PAUSE), LONGEST_PAUSE));
        now = monotonic_seconds();
        found = look_at(remote, name, now + remote->timeout, &time, problem);
        if (found == LEASE_WAITED && time != latest_time) {
            latest_time = time;
            last_change = now;
        }
    }
    return found == LEASE_ERROR ? LEASE_ERROR : LEASE_WAITED;
}
