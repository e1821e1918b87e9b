#include "daemon/server/store_operations.h"

#include <stdlib.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "cache/remote/upload.h"
#include "cache/remote/upload_queue.h"
#include "cache/upkeep.h"
#include "daemon/build/sharing.h"
#include "daemon/server/cache_operations.h"
#include "util/clock.h"

enum { UPLOADS_AT_ONCE = 8, MAX_WINNER_FILE_BYTES = 1 << 20 };

bool generate_key(Task *task, Frame *reply) {
    const char *path;
    PublicKey key;
    Problem problem;
    if (!read_needed_text(task, "path", &path)) return false;
    path = client_path(task, path);
    if (!create_signing_key(path, &key, &problem))
        return task_fail(task, KJIT_ERROR_REQUEST, "can't write a new key to %s: %s", path, problem.text);
    reply->header = json_pack("{s:s}", "public_key", spell_public_key(&key).hex);
    return true;
}

typedef struct {
    Remote *remote;
    const json_t *row;
    UploadOutcome outcome;
} PushItem;

static bool push_entry(Task *task, void *opaque) {
    PushItem *item = opaque;
    Key request;
    Problem problem;
    CacheEntry *entry = cache_read(item->remote->cache, item->row);
    item->outcome = UPLOAD_FAILED; // and not counted, if it has been evicted since
    if (!entry) return true;
    memcpy(request.hex, get_string(item->row, "request"), sizeof request.hex);
    item->outcome = upload_if_missing(item->remote, &request, entry->fd, &problem);
    cache_entry_release(entry);
    return item->outcome != UPLOAD_FAILED ||
           task_fail(task, KJIT_ERROR_SYSTEM, "can't upload to %s: %s", store_url(item->remote->store), problem.text);
}

// `counts` is by UploadOutcome.
static bool push_entries(Task *task, Remote *remote, json_int_t *counts) {
    Key store = {0};
    identify_clients_store(task, &store);
    IndexFilter filter = {.store = get_flag(task->request->frame.header, "all") ? NULL : store.hex};
    const json_t *rows = arena_json(task->arena, cache_list(remote->cache, &filter)), *row;
    LIST(PushItem) items = {0};
    for (size_t i = 0; (row = json_array_get(rows, i)); i++)
        if (one_of(get_string_or(row, "kind", "?"), SHARED_KINDS)) PUSH(task->arena, &items, (PushItem){remote, row});
    for (size_t done = 0; done < items.count; done += UPLOADS_AT_ONCE) {
        size_t count = items.count - done < UPLOADS_AT_ONCE ? items.count - done : UPLOADS_AT_ONCE;
        if (is_cancelled(task) || !in_parallel(task, push_entry, items.items + done, count, sizeof(PushItem)))
            return false;
    }
    EACH(item, items) counts[item->outcome]++;
    return true;
}

bool push_cache(Task *task, Frame *reply) {
    Problem problem;
    Remote *remote = open_remote(task, &problem);
    if (!remote && *problem.text) return task_fail(task, KJIT_ERROR_REQUEST, "can't use the store: %s", problem.text);
    if (!wait_for_uploads(cancellation_of(task))) return false;
    int failures = take_upload_failures(&problem);
    json_int_t counts[UPLOAD_FAILED + 1] = {0};
    if (remote && remote->uploads) {
        store_try_again(remote->store);
        if (!push_entries(task, remote, counts)) return false;
    } else if (failures) {
        return task_fail(task, KJIT_ERROR_SYSTEM,
                         "%d uploads have failed (%s): set KJIT_REMOTE and KJIT_REMOTE_SIGNING_KEY, and push again",
                         failures, problem.text);
    } else {
        add_notice(task, "%s is not set, so this only waited for uploads that were under way",
                   remote ? "KJIT_REMOTE_SIGNING_KEY" : "KJIT_REMOTE");
    }
    if (counts[UPLOAD_TOO_LARGE])
        add_notice(task, "%lld entries are past the store's limit of %d MiB, and stay here", counts[UPLOAD_TOO_LARGE],
                   MAX_SHARED_BYTES >> 20);
    reply->header = json_pack("{s:I,s:I}", "uploaded", counts[UPLOAD_DONE], "already_held", counts[UPLOAD_NEEDLESS]);
    return true;
}

static bool plan_tuning(Task *task, Step *step) {
    const char *question;
    if (!read_needed_text(task, "question", &question)) return false;
    KeyBuilder key;
    key_start(&key, "tuning");
    key_add(&key, question);
    *step = (Step){.key = key_finish(&key), .kind = "tuning"};
    return true;
}

// Where kjit 0.1 kept this question's winner, if the request names that file; else NULL.
static const char *winner_file(Task *task) {
    const char *digits = get_string_or(task->request->frame.header, "file", "");
    if (!*digits || digits[strspn(digits, "0123456789abcdef")]) return NULL;
    return arena_format(task->arena, "%s/tuned/%s.json", task->request->service->cache_folder, digits);
}

static json_t *text_of_winner_file(Task *task) {
    const char *path = winner_file(task);
    Bytes file;
    if (!path || !read_file(path, MAX_WINNER_FILE_BYTES, &file)) return json_null();
    json_t *text = json_lossy_string(file.data, file.size);
    free(file.data);
    return text;
}

static bool is_local(const Task *task) { return get_flag(task->request->frame.header, "local"); }

// Only the client can tell that this host's record is stale, so it says whether to ask the cache or the store.
bool find_tuning(Task *task, Frame *reply) {
    Step step;
    if (!plan_tuning(task, &step)) return false;
    Sharing sharing = is_local(task) ? (Sharing){0} : start_sharing(task, &step);
    const CacheEntry *entry =
        is_local(task) ? step_find(task, &step) : note_for_push(task, find_shared(task, &sharing, false));
    Bytes record = {0};
    if (entry && !entry_payload(task, entry, &record)) return false;
    reply->header = json_pack("{s:o,s:o}", "record", entry ? json_lossy_string(record.data, record.size) : json_null(),
                              "file_record", text_of_winner_file(task));
    return true;
}

bool share_tuning(Task *task, Frame *reply) {
    Step step;
    const char *record, *name;
    if (!plan_tuning(task, &step) || !read_needed_text(task, "record", &record) ||
        !read_needed_text(task, "name", &name))
        return false;
    Product product = {.inputs = inputs_create(NULL), .payload = string_bytes(record)};
    product.meta =
        arena_json(task->arena, allocated(json_pack("{s:s,s:s,s:s,s:f,s:o}", "kind", step.kind, "name", name, "target",
                                                    "", "created", wall_seconds(), "inputs", product.inputs)));
    CacheEntry *entry =
        cache_store(task->request->service->cache, &step.key, product.meta, product.payload, (Bytes){0});
    if (note_for_push(task, own_entry(task, entry))) task->request->has_stored = true;
    if (entry && winner_file(task)) unlink(winner_file(task));
    Sharing sharing = is_local(task) ? (Sharing){0} : start_sharing(task, &step);
    finish_sharing(&sharing, &product);
    reply->header = json_object();
    return true;
}
