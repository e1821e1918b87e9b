// Listing, checking and removing entries, and keeping the index in line with the blobs.
#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/internal.h"
#include "util/clock.h"
#include "util/strings.h"

enum { ABANDONED_SECONDS = 3600, RECONCILE_SECONDS = 600 };

static void remove_if_abandoned(int folder, const char *name) {
    struct stat status;
    if (strstr(name, ".tmp") && fstatat(folder, name, &status, 0) == 0 &&
        wall_seconds() - (double)status.st_mtime > ABANDONED_SECONDS)
        unlinkat(folder, name, 0);
}

static void visit_shard(Cache *cache, const char *shard, BlobVisitor *visit, void *context) {
    char path[PATH_MAX];
    DIR *folder = format_path(path, "%s/blobs/%.2s", cache->folder, shard) ? opendir(path) : NULL;
    if (!folder) return;
    for (struct dirent *file; (file = readdir(folder));) {
        BlobName name;
        if (parse_blob_name(file->d_name, &name))
            visit(cache, &name, context);
        else
            remove_if_abandoned(dirfd(folder), file->d_name);
    }
    closedir(folder);
}

// A new object, with a member for each shard's folder.
static json_t *list_shards(const Cache *cache) {
    char path[PATH_MAX];
    json_t *shards = json_object();
    DIR *folder = format_path(path, "%s/blobs", cache->folder) ? opendir(path) : NULL;
    if (!folder) return shards;
    for (struct dirent *file; (file = readdir(folder));)
        if (isxdigit((unsigned char)*file->d_name) && strlen(file->d_name) == 2)
            json_object_set_new(shards, file->d_name, json_true());
    closedir(folder);
    return shards;
}

void visit_blobs(Cache *cache, BlobVisitor *visit, void *context) {
    json_t *shards = list_shards(cache), *unused;
    const char *shard;
    json_object_foreach(shards, shard, unused) visit_shard(cache, shard, visit, context);
    json_decref(shards);
}

static void tick_off(Cache *cache, const BlobName *name, void *unseen) {
    if (json_object_del(unseen, name->key.hex) != 0) adopt_blob(cache, name);
}

static void reconcile_shard(Cache *cache, const char *shard) {
    json_t *rows = unlock_index(cache, index_shard(lock_index(cache), shard)), *unseen = json_object(), *row;
    for (size_t i = 0; (row = json_array_get(rows, i)); i++) json_object_set(unseen, get_string(row, "key"), row);
    visit_shard(cache, shard, tick_off, unseen);
    const char *key;
    json_object_foreach(unseen, key, row) {
        index_remove(lock_index(cache), key);
        unlock_index(cache, NULL);
    }
    json_decref(unseen);
    json_decref(rows);
}

static void reconcile_shards(Cache *cache) {
    cache->needs_refill = false;
    json_t *known = unlock_index(cache, index_shards(lock_index(cache))), *shards = list_shards(cache), *row;
    for (size_t i = 0; (row = json_array_get(known, i)); i++) json_object_set(shards, get_string(row, "shard"), row);
    const char *shard;
    json_object_foreach(shards, shard, row) reconcile_shard(cache, shard);
    json_decref(shards);
    json_decref(known);
}

void restart_index_if_needed(Cache *cache) {
    char path[PATH_MAX];
    cache_make_folder(cache, "index", path);
    bool is_new = index_needs_refill(lock_index(cache));
    if (is_new) cache->needs_refill = true;
    unlock_index(cache, NULL);
    if (is_new) remove_old_indexes(cache->folder, cache->index_path);
}

void repair_index_if_needed(Cache *cache) {
    restart_index_if_needed(cache);
    if (cache->needs_refill) reconcile_shards(cache);
}

// The first pass may be what finds the index garbled. Returns the bytes of the loose files.
static long long reconcile(Cache *cache) {
    restart_index_if_needed(cache);
    cache_flush(cache);
    reconcile_shards(cache);
    repair_index_if_needed(cache);
    return survey_loose_files(cache);
}

void cache_reconcile(Cache *cache) { reconcile(cache); }

bool cache_is_due_to_reconcile(Cache *cache) {
    char *last = cache_note(cache, "reconciled"), now[32];
    double elapsed = wall_seconds() - (last ? strtod(last, NULL) : 0);
    free(last);
    if (elapsed >= 0 && elapsed < RECONCILE_SECONDS) return false;
    snprintf(now, sizeof now, "%lld", (long long)wall_seconds());
    cache_set_note(cache, "reconciled", now);
    return true;
}

json_t *cache_list(Cache *cache, const IndexFilter *filter) {
    cache_reconcile(cache);
    return unlock_index(cache, index_entries(lock_index(cache), filter));
}

json_t *cache_statistics(Cache *cache) {
    long long loose_bytes = reconcile(cache);
    json_t *totals = unlock_index(cache, index_totals(lock_index(cache)));
    json_object_set_new(totals, "bytes", json_integer(get_integer(totals, "bytes") + loose_bytes));
    return totals;
}

bool cache_remove(Cache *cache, const json_t *row) {
    BlobName name;
    return name_of_row(row, &name) && discard_blob(cache, &name, "its entry had been removed");
}

typedef struct {
    Amount removed;
    bool is_complete;
} Clearing;

static void clear_blob(Cache *cache, const BlobName *name, void *opaque) {
    Clearing *clearing = opaque;
    char path[PATH_MAX];
    struct stat status;
    if (!blob_path(cache, name, path) || stat(path, &status) != 0) return;
    clearing->is_complete &= discard_blob(cache, name, NULL);
    clearing->removed.entries++;
    clearing->removed.bytes += status.st_size;
}

bool cache_clear(Cache *cache, Amount *removed) {
    Clearing clearing = {.is_complete = true};
    visit_blobs(cache, clear_blob, &clearing);
    static const char *const folders[] = {"tuned", "sources", "libraries"}; // the last has links, and the files stay
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT(folders); i++)
        if (format_path(path, "%s/%s", cache->folder, folders[i])) remove_tree(path);
    cache_reconcile(cache);
    index_forget_history(lock_index(cache));
    unlock_index(cache, NULL);
    *removed = clearing.removed;
    return clearing.is_complete;
}

typedef struct {
    long long checked;
    json_t *damaged;
} Verification;

static void verify_blob(Cache *cache, const BlobName *name, void *opaque) {
    Verification *verification = opaque;
    Blob blob;
    BlobStatus status = open_genuine_blob(cache, name, &blob);
    if (status == BLOB_OK) close_blob(&blob);
    if (status == BLOB_DAMAGED) json_array_append_new(verification->damaged, json_string(name->key.hex));
    verification->checked += status != BLOB_UNREADABLE;
}

long long cache_verify(Cache *cache, json_t *damaged) {
    Verification verification = {0, damaged};
    restart_index_if_needed(cache);
    visit_blobs(cache, verify_blob, &verification);
    index_check(lock_index(cache));
    unlock_index(cache, NULL);
    cache_reconcile(cache);
    return verification.checked;
}
