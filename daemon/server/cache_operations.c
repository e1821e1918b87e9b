#include "daemon/server/cache_operations.h"

#include <errno.h>
#include <unistd.h>

#include "cache/pack.h"
#include "daemon/build/step.h"
#include "util/clock.h"

// These keep a reply within the limit of a header.
enum { MOST_LISTED = 40000, MOST_MISSES = 1000, MOST_SHOWN_BYTES = 2 << 20 };
enum { DEFAULT_MISSES = 10 };

static Cache *cache_of(const Task *task) { return task->request->service->cache; }
static const json_t *header_of(const Task *task) { return task->request->frame.header; }

bool read_needed_text(Task *task, const char *name, const char **out) {
    return read_text(task, header_of(task), name, out) &&
           ((*out && **out) || task_fail(task, KJIT_ERROR_REQUEST, "\"%s\" is needed", name));
}

static bool read_limit(Task *task, int most, int *limit) {
    const json_t *value = json_object_get(header_of(task), "limit");
    if (!value) return true;
    if (json_integer_value(value) < 1 || json_integer_value(value) > most)
        return task_fail(task, KJIT_ERROR_REQUEST, "the limit must be a whole number from 1 to %d", most);
    *limit = (int)json_integer_value(value);
    return true;
}

static bool reply_with_amount(Frame *reply, const char *verb, Amount amount) {
    reply->header = json_pack("{s:I,s:I}", verb, (json_int_t)amount.entries, "bytes", (json_int_t)amount.bytes);
    return true;
}

static bool fail_to_remove(Task *task) {
    return task_fail(task, KJIT_ERROR_SYSTEM, "can't remove entries from %s", task->request->service->cache_folder);
}

bool list_cache(Task *task, Frame *reply) {
    const json_t *header = header_of(task);
    IndexFilter filter = {.limit = MOST_LISTED};
    if (!read_text(task, header, "kind", &filter.kind) || !read_text(task, header, "target", &filter.target) ||
        !read_text(task, header, "name", &filter.name_part) || !read_text(task, header, "sort", &filter.order) ||
        !read_limit(task, MOST_LISTED, &filter.limit))
        return false;
    if (filter.order && !one_of(filter.order, INDEX_ORDERS))
        return task_fail(task, KJIT_ERROR_REQUEST, "can't sort by \"%.100s\": use one of " INDEX_ORDERS, filter.order);
    size_t wanted = (size_t)filter.limit++;
    json_t *entries = cache_list(cache_of(task), &filter);
    bool has_more = json_array_remove(entries, wanted) == 0;
    reply->header = json_pack("{s:o,s:b}", "entries", entries, "more", has_more);
    return true;
}

// The one entry whose key starts as the request's does.
static json_t *find_row(Task *task) {
    IndexFilter filter = {.limit = 2};
    if (!read_needed_text(task, "key", &filter.key_start)) return NULL;
    const json_t *rows = arena_json(task->arena, cache_list(cache_of(task), &filter));
    if (json_array_size(rows) == 1) return json_array_get(rows, 0);
    if (json_array_size(rows))
        task_fail(task, KJIT_ERROR_REQUEST, "several keys start with %.100s: give more digits", filter.key_start);
    else
        task_fail(task, KJIT_ERROR_NOT_FOUND, "no entry's key starts with %.100s", filter.key_start);
    return NULL;
}

static void add_files(json_t *shown, const json_t *inputs) {
    json_t *headers = json_array(), *absent = json_array(), *state;
    const char *path;
    json_object_foreach(json_object_get(inputs, "files"), path, state) {
        json_array_append_new(json_is_null(state) ? absent : headers, json_string(path));
    }
    json_object_set_new(shown, "headers", headers);
    json_object_set_new(shown, "absent", absent);
}

bool show_entry(Task *task, Frame *reply) {
    json_t *row = find_row(task);
    if (!row) return false;
    const CacheEntry *entry = own_entry(task, cache_read(cache_of(task), row));
    if (!entry) return task_fail(task, KJIT_ERROR_NOT_FOUND, "entry %s is damaged or gone", get_string(row, "key"));
    static const char *const members[] = {"flags", "log", "kernels", "variables"};
    for (size_t i = 0; i < COUNT(members); i++)
        json_object_set(row, members[i], json_object_get(entry->meta, members[i]));
    add_files(row, json_object_get(entry->meta, "inputs"));
    size_t size = entry->source_size < MOST_SHOWN_BYTES ? entry->source_size : MOST_SHOWN_BYTES;
    char *source = arena_alloc(task->arena, size);
    if (read_at(entry->fd, source, size, (off_t)entry->size))
        json_object_set_new(row, "source", json_lossy_string(source, size));
    json_object_set_new(row, "source_bytes", json_integer((json_int_t)entry->source_size));
    reply->header = json_incref(row);
    return true;
}

bool report_cache(Task *task, Frame *reply) {
    const char *folder = task->request->service->cache_folder;
    json_t *totals = reply->header = cache_statistics(cache_of(task));
    double hits = get_number(totals, "hits"), requests = hits + get_number(totals, "misses");
    json_object_set_new(totals, "hit_rate", json_real(requests > 0 ? hits / requests : 0));
    json_object_set_new(totals, "max_bytes", json_integer(task->request->cache_limit));
    json_object_set_new(totals, "cache_dir", json_lossy_string(folder, strlen(folder)));
    return true;
}

bool explain_misses(Task *task, Frame *reply) {
    int limit = DEFAULT_MISSES;
    if (!read_limit(task, MOST_MISSES, &limit)) return false;
    reply->header = json_pack("{s:o}", "misses", cache_explain_misses(cache_of(task), limit));
    return true;
}

bool remove_entry(Task *task, Frame *reply) {
    const json_t *row = find_row(task);
    if (!row) return false;
    if (!cache_remove(cache_of(task), row)) return fail_to_remove(task);
    return reply_with_amount(reply, "removed", (Amount){1, get_integer(row, "bytes")});
}

bool collect_garbage(Task *task, Frame *reply) {
    const char *size;
    long long limit = task->request->cache_limit;
    if (!read_text(task, header_of(task), "max", &size) || (size && !parse_size(task, "the limit", size, &limit)))
        return false;
    cache_reconcile(cache_of(task));
    return reply_with_amount(reply, "removed", cache_trim(cache_of(task), limit, wall_seconds()));
}

bool clear_cache(Task *task, Frame *reply) {
    Amount removed;
    return cache_clear(cache_of(task), &removed) ? reply_with_amount(reply, "removed", removed) : fail_to_remove(task);
}

bool verify_cache(Task *task, Frame *reply) {
    json_t *damaged = json_array();
    json_int_t checked = cache_verify(cache_of(task), damaged);
    reply->header = json_pack("{s:I,s:o}", "checked", checked, "damaged", damaged);
    return true;
}

bool export_cache(Task *task, Frame *reply) {
    const char *path;
    Amount written;
    if (!read_needed_text(task, "path", &path)) return false;
    path = client_path(task, path);
    if (access(path, F_OK) == 0 && !is_file(path))
        return task_fail(task, KJIT_ERROR_REQUEST, "can't write %s: it is not a regular file", path);
    if (!cache_export(cache_of(task), path, &written))
        return task_fail(task, KJIT_ERROR_SYSTEM, "can't write %s: %s", path, strerror(errno));
    return reply_with_amount(reply, "exported", written);
}

bool import_cache(Task *task, Frame *reply) {
    const char *path;
    Slice pack;
    Amount added;
    long long held;
    if (!read_needed_text(task, "path", &path)) return false;
    path = client_path(task, path);
    if (!open_slice(path, &pack))
        return task_fail(task, KJIT_ERROR_REQUEST, "can't read %s: %s", path,
                         errno == EINVAL ? "it is not a regular file" : strerror(errno));
    const char *problem = cache_import(cache_of(task), pack, &added, &held);
    close(pack.fd);
    if (problem) return task_fail(task, KJIT_ERROR_REQUEST, "can't import %s: %s", path, problem);
    if (cache_trim(cache_of(task), task->request->cache_limit, wall_seconds()).entries)
        add_notice(task, "the import took the cache past KJIT_CACHE_MAX, so entries were evicted");
    reply_with_amount(reply, "imported", added);
    json_object_set_new(reply->header, "already_held", json_integer(held));
    return true;
}
