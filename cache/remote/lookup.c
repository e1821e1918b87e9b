// A hit takes two exchanges: the list and the blob. A miss takes the list and the lease, which share one timeout.
#include "cache/remote/lookup.h"

#include <stdlib.h>

#include "cache/inputs.h"
#include "cache/remote/candidates.h"
#include "util/clock.h"

typedef struct {
    Remote *remote;
    Lookup *lookup;
    Bytes list;
    double time_left; // of the timeout
    bool has_error, has_rejected;
} Search;

static void note_error(Search *search, const Problem *problem) {
    search->has_error = search->lookup->is_fault = true;
    set_problem(&search->lookup->why, "failed: %s", problem->text);
}

static void reject(Search *search, const char *why) {
    search->has_rejected = search->lookup->is_fault = true;
    set_problem(&search->lookup->why, "has an entry that %s", why);
}

// Empty unless it is there.
static Bytes get(Search *search, ObjectName name, size_t limit, double seconds) {
    Exchange exchange = {STORE_GET, name, .limit = limit, .deadline = monotonic_seconds() + seconds};
    StoreOutcome outcome = remote_exchange(search->remote, &exchange);
    if (is_error(outcome)) note_error(search, &exchange.problem);
    if (outcome == STORE_TOO_LARGE) reject(search, "is past the size limit");
    return exchange.data;
}

// The blob may be a later build's by the same signer, whose dates and paths give it another size than the list says.
static size_t size_limit_of(const Candidate *candidate) {
    enum { SLACK_BYTES = 64 << 10 };
    return candidate->bytes < MAX_SHARED_BYTES / 4 ? 2 * candidate->bytes + SLACK_BYTES : MAX_SHARED_BYTES;
}

static CacheEntry *download(Search *search, const Candidate *candidate) {
    Remote *remote = search->remote;
    Lookup *lookup = search->lookup;
    ObjectName name = blob_name(&lookup->request, candidate);
    size_t limit = size_limit_of(candidate);
    if (!lookup->is_fault) set_problem(&lookup->why, "had lost it");
    Bytes sealed = get(search, name, sealed_bound(limit), download_seconds(remote, limit / 2)), blob = {0};
    const char *why = NULL;
    CacheEntry *entry = NULL;
    if (sealed.data && unseal(&remote->trusted, name.text, sealed, limit, &blob, &why))
        entry = cache_receive(remote->cache, &lookup->request, &candidate->key, blob, lookup->roots);
    if (why) reject(search, why);
    free(sealed.data);
    free(blob.data);
    return entry;
}

static CacheEntry *try_candidates(Search *search) {
    Lookup *lookup = search->lookup;
    ListReader reader = {&search->remote->trusted, list_name(&lookup->request), search->list};
    json_t *seen_files = json_object();
    CacheEntry *entry = NULL;
    for (Candidate candidate; !entry && !search->has_error && next_candidate(&reader, &candidate);) {
        if (inputs_hold(candidate.inputs, lookup->roots, seen_files))
            entry = download(search, &candidate);
        else if (!lookup->is_fault)
            set_problem(&lookup->why, "had it only for other headers, or another folder");
        json_decref(candidate.inputs);
    }
    if (reader.why_rejected) reject(search, reader.why_rejected);
    json_decref(seen_files);
    return entry;
}

// Passes over a list that is as it was.
static CacheEntry *search_list(Search *search) {
    double start = monotonic_seconds();
    Bytes old = search->list;
    Bytes list = search->list = get(search, list_name(&search->lookup->request), MAX_LIST_BYTES, search->time_left);
    search->time_left -= monotonic_seconds() - start;
    bool is_new = list.size && (list.size != old.size || memcmp(list.data, old.data, list.size) != 0);
    free(old.data);
    return is_new ? try_candidates(search) : NULL;
}

// If the holder fails, or builds for other headers, those who waited build side by side.
static CacheEntry *contend(Search *search) {
    Remote *remote = search->remote;
    Lookup *lookup = search->lookup;
    Contest contest = contend_for_lease(remote, &lookup->request, search->list, monotonic_seconds() + search->time_left,
                                        lookup->cancellation);
    lookup->lease = contest.lease;
    if (contest.has_failed) note_error(search, &contest.problem);
    if (contest.has_failed || !contest.list_may_have_grown) return NULL;
    search->time_left = remote->timeout;
    CacheEntry *entry = search_list(search);
    if (!entry && contest.is_vacant && remote->uploads)
        lookup->lease = lease_take_over(remote, &lookup->request, search->list);
    return entry;
}

CacheEntry *remote_find(Remote *remote, Lookup *lookup) {
    if (!remote->trusted.count) {
        set_problem(&lookup->why, "was not asked, as KJIT_REMOTE_TRUSTED_KEYS is not set");
        return NULL;
    }
    set_problem(&lookup->why, "had none");
    Search search = {remote, lookup, .time_left = remote->timeout};
    CacheEntry *entry = search_list(&search);
    if (!entry && !search.has_error && lookup->will_build) entry = contend(&search);
    free(search.list.data);
    if (entry || !search.has_error) cache_count(remote->cache, entry ? COUNTER_REMOTE_HITS : COUNTER_REMOTE_MISSES, 1);
    if (!entry && search.has_rejected) {
        cache_count(remote->cache, COUNTER_REMOTE_REJECTIONS, 1);
        cache_count(remote->cache, COUNTER_REMOTE_ERRORS, 1);
    }
    return entry;
}
