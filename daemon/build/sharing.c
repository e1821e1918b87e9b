#include "daemon/build/sharing.h"

#include <unistd.h>

#include "cache/blob.h"
#include "cache/remote/upload_queue.h"

static void release_remote(void *remote) { remote_release(remote); }

Remote *open_remote(Task *task, Problem *problem) {
    *problem->text = '\0';
    if (!client_variable(task, "KJIT_REMOTE")) return NULL;
    const json_t *variables = json_object_get(task->request->frame.header, "env");
    return arena_own(task->arena, release_remote,
                     remote_open(task->request->service->cache, variables, client_folder(task), problem));
}

bool identify_clients_store(const Task *task, Key *identity) {
    return identify_store(json_object_get(task->request->frame.header, "env"), identity);
}

CacheEntry *note_for_push(Task *task, CacheEntry *entry) {
    Key store;
    if (entry && client_variable(task, "KJIT_REMOTE") && identify_clients_store(task, &store))
        cache_note_store_use(task->request->service->cache, entry, &store);
    return entry;
}

static bool task_is_cancelled(void *task) { return is_cancelled(task); }
Cancellation cancellation_of(Task *task) { return (Cancellation){task_is_cancelled, task}; }

Sharing start_sharing(Task *task, const Step *step) {
    if (!one_of(step->kind, SHARED_KINDS)) return (Sharing){0};
    Problem problem;
    Remote *remote = open_remote(task, &problem);
    if (!remote && *problem.text) {
        add_notice(task, "going on without the store: %s", problem.text);
        cache_count(task->request->service->cache, COUNTER_REMOTE_ERRORS, 1);
    }
    return (Sharing){remote, {step->key, step->roots, .cancellation = cancellation_of(task)}};
}

CacheEntry *find_shared(Task *task, Sharing *sharing, bool will_build) {
    if (!sharing->remote) return NULL;
    sharing->lookup.will_build = will_build;
    CacheEntry *entry = own_entry(task, remote_find(sharing->remote, &sharing->lookup));
    if (entry)
        task->request->has_stored = true;
    else if (sharing->lookup.is_fault)
        add_notice(task, "building here, as the store %s %s", store_url(sharing->remote->store),
                   sharing->lookup.why.text);
    return entry;
}

void explain_shared_miss(const Sharing *sharing, json_t *meta) {
    if (sharing->remote && *sharing->lookup.why.text)
        json_object_set_new(meta, "store_miss", json_sprintf("the store %s", sharing->lookup.why.text));
}

// A copy in memory, as the local cache may be read-only, or evict the entry first.
static int blob_file_of(const Product *product) {
    int fd = product->payload.size <= MAX_SHARED_BYTES ? memory_file("kjit-upload", "", 0) : -1;
    if (fd < 0 || blob_write(fd, product->payload, product->source, product->meta)) return fd;
    close(fd);
    return -1;
}

void finish_sharing(Sharing *sharing, const Product *product) {
    if (!sharing->remote || !sharing->remote->uploads) return;
    int fd = product && !product->is_transient ? blob_file_of(product) : -1;
    upload_later(sharing->remote, &sharing->lookup.request, fd, sharing->lookup.lease);
}
