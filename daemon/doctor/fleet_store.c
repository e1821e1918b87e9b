#include "daemon/doctor/fleet_store.h"

#include <stdlib.h>

#include "daemon/build/sharing.h"
#include "util/clock.h"

static const ObjectName TRIAL = {"doctor.trial"};

static bool try_exchange(Examined *examined, Remote *remote, Exchange exchange, const char *remedy) {
    exchange.deadline = monotonic_seconds() + remote->timeout;
    StoreOutcome outcome = store_exchange(remote->store, &exchange);
    free(exchange.data.data);
    if (outcome == STORE_UNREACHABLE)
        remedy = "check the URL and the server; for a distant one, raise KJIT_REMOTE_TIMEOUT";
    if (is_error(outcome))
        add_problem(examined, "store", remedy, "the store %s failed: %s", store_url(remote->store),
                    exchange.problem.text);
    return !is_error(outcome);
}

static bool try_writing(Examined *examined, Remote *remote) {
    Exchange put = {STORE_PUT, TRIAL, .is_brief = true};
    return seal(&remote->signer, TRIAL.text, string_bytes("trial"), &put.data) &&
           try_exchange(examined, remote, put, "give this client the right to write, or make room in the store");
}

const char *examine_store(Examined *examined) {
    Arena *arena = examined->task->arena;
    Problem problem;
    Remote *remote = open_remote(examined->task, &problem);
    if (!remote && !*problem.text) return NULL;
    if (!remote) {
        add_problem(examined, "store", "mend that, or unset KJIT_REMOTE", "the store can't be used: %s", problem.text);
        return "unusable";
    }
    store_try_again(remote->store);
    double start = monotonic_seconds();
    // Only the body of an answer tells a missing bucket from a missing object.
    bool reads =
        try_exchange(examined, remote, (Exchange){STORE_GET, {"probe"}, .limit = 1},
                     "check the URL and the credentials; S3 also needs s3:ListBucket, to tell a miss from a refusal");
    double seconds = monotonic_seconds() - start;
    if (!reads) return arena_format(arena, "%s, which fails", store_url(remote->store));
    const char *uploads = !remote->uploads ? "no uploads"
                          : try_writing(examined, remote)
                              ? arena_format(arena, "uploads as %s", spell_public_key(&remote->signer.public_key).hex)
                              : "uploads fail";
    return arena_format(arena, "%s answers in %.1f ms; trusted keys: %zu; %s", store_url(remote->store), 1000 * seconds,
                        remote->trusted.count, uploads);
}
