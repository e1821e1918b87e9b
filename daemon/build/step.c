#include "daemon/build/step.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "cache/inputs.h"
#include "daemon/build/admission/queue.h"
#include "daemon/build/dependencies.h"
#include "daemon/build/folder_digest.h"
#include "daemon/build/sharing.h"
#include "daemon/build/timeline/timeline.h"
#include "util/clock.h"

// A making in progress. Its leader and followers each hold a reference; the lock guards all of it.
typedef struct Making {
    LIST_ENTRY(Making) link;
    Key key;
    json_t *roots;
    Request *leader;
    double started;
    int references, followers;
    bool finished;
    CacheEntry *entry;
    Failure failure;
    Arena arena;
} Making;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, Making) makings;

static void release_entry(void *entry) { cache_entry_release(entry); }
CacheEntry *own_entry(Task *task, CacheEntry *entry) { return arena_own(task->arena, release_entry, entry); }

// The entry may be NULL. Returns it.
static CacheEntry *use_entry(Task *task, const Step *step, CacheEntry *entry) {
    if (entry) depend_on_entry(task, entry, step->roots);
    return note_for_push(task, entry);
}

// A user's file may be on a file server that has stalled, so the loop leaves those to a thread.
CacheEntry *step_find(Task *task, const Step *step) {
    Cache *cache = task->request->service->cache;
    CacheEntry *entry = task->request->on_loop ? cache_find_self_contained(cache, &step->key, step->roots)
                                               : cache_find(cache, &step->key, step->roots);
    return use_entry(task, step, own_entry(task, entry));
}

CacheEntry *find_here_or_in_store(Task *task, const Step *step) {
    CacheEntry *entry = step_find(task, step);
    if (entry) return entry;
    Sharing sharing = start_sharing(task, step);
    return use_entry(task, step, find_shared(task, &sharing, false));
}

static CacheEntry *store(Task *task, const Step *step, const Product *product) {
    Cache *cache = task->request->service->cache;
    CacheEntry *entry =
        product->is_transient ? NULL : cache_store(cache, &step->key, product->meta, product->payload, product->source);
    if (entry) task->request->has_stored = true;
    if (!entry && !product->is_transient)
        add_notice(task, "can't store in %s (%s), so builds are not kept", task->request->service->cache_folder,
                   strerror(errno));
    if (!entry)
        entry = cache_entry_unstored(cache, &step->key, product->meta, product->payload,
                                     product->is_transient
                                         ? "it is not kept: a file changed while it was built, or can't be tracked"
                                         : "it is not kept: the cache can't be written");
    if (!entry) task_fail(task, KJIT_ERROR_SYSTEM, "can't hold a build's result: %s", strerror(errno));
    return own_entry(task, entry);
}

// A clock that stands still while the task waits in the queue.
static double working_seconds(const Task *task) { return monotonic_seconds() - task->waited_seconds; }

static bool make(Task *task, Step *step, Product *product) {
    double start = working_seconds(task);
    *product = (Product){.inputs = inputs_create(step->roots)};
    product->meta =
        arena_json(task->arena, allocated(json_pack("{s:s,s:o,s:s,s:o}", "kind", step->kind, "name",
                                                    json_lossy_string(step->name, strlen(step->name)), "target",
                                                    step->target ? step->target : "", "inputs", product->inputs)));
    Account outer = work_for_step(task, step->kind, step->name);
    Dependencies dependencies;
    start_dependencies(task, &dependencies);
    bool is_made = step->make(task, step->context, product);
    finish_dependencies(task, product);
    switch_account(task, outer);
    if (!is_made) return false;
    step->made = true;
    double seconds = working_seconds(task) - start;
    json_object_set_new(product->meta, "seconds", json_real(seconds));
    json_object_set_new(product->meta, "request", json_string(step->key.hex));
    json_object_set_new(product->meta, "created", json_real(wall_seconds()));
    if (!inputs_pin_if_named(product->inputs, product->payload)) product->is_transient = true;
    if (folders_have_changed(task->request)) product->is_transient = true; // its key may be of other headers
    if (product->is_transient) json_object_set_new(product->meta, "transient", json_true());
    product->is_transient |= product->is_provisional;
    log_progress(task, "made %s %s in %.3f s", step->kind, step->name, seconds);
    return true;
}

static CacheEntry *download_or_make(Task *task, Step *step, bool *is_transient) {
    Sharing sharing = start_sharing(task, step);
    CacheEntry *entry = find_shared(task, &sharing, true);
    if (entry) return entry;
    Product product;
    if (make(task, step, &product)) {
        explain_shared_miss(&sharing, product.meta);
        entry = store(task, step, &product);
        *is_transient = product.is_transient;
    }
    finish_sharing(&sharing, entry ? &product : NULL);
    return entry;
}

static void leave_and_unlock(Making *making) {
    bool last = --making->references == 0;
    pthread_mutex_unlock(&lock);
    if (!last) return;
    cache_entry_release(making->entry);
    json_decref(making->roots);
    arena_free(&making->arena);
    free(making);
}

// Entered with the lock held.
static CacheEntry *lead(Task *task, Step *step) {
    Making *making = allocated(malloc(sizeof *making));
    *making = (Making){.key = step->key,
                       .roots = json_incref(step->roots),
                       .leader = task->request,
                       .started = monotonic_seconds(),
                       .references = 1};
    LIST_INSERT_HEAD(&makings, making, link);
    pthread_mutex_unlock(&lock);

    bool is_transient = false;
    CacheEntry *entry = step_find(task, step); // another making may have finished since we looked
    if (!entry) entry = download_or_make(task, step, &is_transient);

    pthread_mutex_lock(&lock);
    LIST_REMOVE(making, link);
    making->finished = true;
    task->request->followers -= making->followers;
    if (!entry)
        making->failure = copy_failure(&making->arena, task->failure);
    else if (!is_transient)
        making->entry = cache_entry_retain(entry);
    pthread_cond_broadcast(&finished);
    leave_and_unlock(making);
    return entry;
}

// Entered with the lock held. False when the making's outcome doesn't answer this request: it may have read files
// that have changed since, so only a failure from a making that began after the request is believed.
static bool follow(Task *task, const Step *step, Making *making, CacheEntry **entry) {
    making->references++;
    making->followers++;
    making->leader->followers++;
    Span *wait = begin_wait(task, "shared step");
    while (!making->finished && !is_cancelled(task)) wait_briefly(&finished, &lock);
    end_span(task, wait, 0);
    bool settled = !making->finished;
    if (!making->finished) {
        making->followers--;
        making->leader->followers--;
    } else if (making->entry) {
        *entry = own_entry(task, cache_entry_retain(making->entry));
    } else if (making->failure.status == KJIT_ERROR_COMPILE && making->started >= task->request->arrived &&
               (making->roots == step->roots || json_equal(making->roots, step->roots))) {
        task->failure = copy_failure(task->arena, making->failure);
        settled = true;
    }
    leave_and_unlock(making);
    return settled || (*entry && inputs_hold(json_object_get((*entry)->meta, "inputs"), step->roots, NULL));
}

CacheEntry *step_run(Task *task, Step *step) {
    CacheEntry *entry = step_find(task, step);
    if (entry || !may_wait(task)) return entry;
    do {
        pthread_mutex_lock(&lock);
        Making *making;
        LIST_FOREACH(making, &makings, link) {
            if (equal(making->key.hex, step->key.hex)) break;
        }
        if (!making) return use_entry(task, step, lead(task, step));
        entry = NULL;
        if (follow(task, step, making, &entry)) return use_entry(task, step, entry);
    } while (true);
}

void count_outcome(Task *task, const Step *step, const CacheEntry *entry) {
    if (task->request->needs_thread) return;
    Cache *cache = task->request->service->cache;
    bool hit = entry && !task->request->compiles;
    cache_count(cache, hit ? COUNTER_HITS : COUNTER_MISSES, 1);
    cache_count(cache, COUNTER_COMPILES, task->request->compiles);
    if (hit) cache_count(cache, COUNTER_SECONDS_SAVED, get_number(entry->meta, "seconds"));
    if (hit) log_progress(task, "found %s %s in the cache", step->kind, step->name);
}

bool entry_payload(Task *task, const CacheEntry *entry, Bytes *out) {
    *out = (Bytes){arena_alloc(task->arena, entry->size + 1), entry->size};
    return read_at(entry->fd, out->data, out->size, 0) ||
           task_fail(task, KJIT_ERROR_SYSTEM, "can't read cache entry %s: %s", entry->key.hex, strerror(errno));
}

bool map_entry(Task *task, const CacheEntry *entry, Bytes *out) {
    if (!map_output(task, arena_format(task->arena, "/proc/self/fd/%d", entry->fd), out)) return false;
    out->size = entry->size;
    return true;
}
