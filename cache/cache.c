// Finding and storing entries.
#include "cache/cache.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "cache/internal.h"
#include "util/clock.h"
#include "util/strings.h"

Index *lock_index(Cache *cache) {
    pthread_mutex_lock(&cache->index_lock);
    return cache->index;
}

json_t *unlock_index(Cache *cache, json_t *rows) {
    pthread_mutex_unlock(&cache->index_lock);
    return rows;
}

// Takes the descriptor.
static CacheEntry *new_entry(Key key, json_t *meta, int fd, size_t size, size_t source_size) {
    CacheEntry *entry = fd < 0 ? NULL : malloc(sizeof *entry);
    if (entry)
        *entry = (CacheEntry){1, key, json_incref(meta), fd, size, source_size};
    else if (fd >= 0)
        close(fd);
    return entry;
}

CacheEntry *cache_entry_retain(CacheEntry *entry) {
    atomic_fetch_add(&entry->references, 1);
    return entry;
}

void cache_entry_release(CacheEntry *entry) {
    if (!entry || atomic_fetch_sub(&entry->references, 1) > 1) return;
    json_decref(entry->meta);
    close(entry->fd);
    free(entry);
}

// Takes the blob.
static CacheEntry *verified_entry(Cache *cache, const BlobName *name, Blob *blob) {
    if (!vet_blob(cache, name, blob, false)) return NULL;
    CacheEntry *entry = new_entry(name->key, blob->meta, blob->slice.fd, blob->payload_size, blob->source_size);
    json_decref(blob->meta);
    return entry;
}

CacheEntry *cache_read(Cache *cache, const json_t *row) {
    BlobName name;
    Blob blob;
    return name_of_row(row, &name) && open_blob(cache, &name, &blob) == BLOB_OK ? verified_entry(cache, &name, &blob)
                                                                                : NULL;
}

typedef struct {
    Cache *cache;
    const json_t *roots;
    bool may_read_inputs;
    json_t *seen_files, *tried_keys;
    bool has_given_up;
} Search;

static CacheEntry *try_variant(Search *search, const BlobName *name) {
    if (search->has_given_up || json_object_get(search->tried_keys, name->key.hex)) return NULL;
    json_object_set_new(search->tried_keys, name->key.hex, json_true());
    Blob blob;
    if (open_blob(search->cache, name, &blob) != BLOB_OK) return NULL;
    const json_t *inputs = json_object_get(blob.meta, "inputs");
    search->has_given_up = !search->may_read_inputs && json_object_size(json_object_get(inputs, "files"));
    if (!search->has_given_up && inputs_hold(inputs, search->roots, search->seen_files))
        return verified_entry(search->cache, name, &blob);
    close_blob(&blob);
    return NULL;
}

static CacheEntry *search_index(Search *search, const Key *request) {
    Cache *cache = search->cache;
    if (pthread_mutex_trylock(&cache->index_lock) != 0) return NULL;
    json_t *rows = unlock_index(cache, index_variants(cache->index, request));
    CacheEntry *entry = NULL;
    BlobName name;
    for (size_t i = 0; !entry && name_of_row(json_array_get(rows, i), &name); i++)
        if (equal(name.request.hex, request->hex)) entry = try_variant(search, &name);
    json_decref(rows);
    return entry;
}

// Finds what the index doesn't know of, such as another host's work, or is too busy to tell.
static CacheEntry *search_folder(Search *search, const Key *request) {
    char path[PATH_MAX];
    DIR *folder = format_path(path, "%s/blobs/%.2s", search->cache->folder, request->hex) ? opendir(path) : NULL;
    if (!folder) return NULL;
    CacheEntry *entry = NULL;
    BlobName name;
    for (struct dirent *file; !entry && (file = readdir(folder));)
        if (starts_with(file->d_name, request->hex) && parse_blob_name(file->d_name, &name))
            entry = try_variant(search, &name);
    closedir(folder);
    return entry;
}

static CacheEntry *find(Cache *cache, const Key *request, const json_t *roots, bool may_read_inputs) {
    Search search = {cache, roots, may_read_inputs, .seen_files = json_object(), .tried_keys = json_object()};
    CacheEntry *entry = search_index(&search, request);
    if (!entry && !search.has_given_up) entry = search_folder(&search, request);
    if (entry) note_use(cache, &(BlobName){*request, entry->key});
    json_decref(search.seen_files);
    json_decref(search.tried_keys);
    return entry;
}

CacheEntry *cache_find(Cache *cache, const Key *request, const json_t *roots) {
    return find(cache, request, roots, true);
}

CacheEntry *cache_find_self_contained(Cache *cache, const Key *request, const json_t *roots) {
    return find(cache, request, roots, false);
}

static BlobName name_for(const Key *request, const json_t *meta) {
    return (BlobName){*request, inputs_key(json_object_get(meta, "inputs"), request)};
}

// The entry's descriptor is opened before the rename, after which an eviction may take the file.
static CacheEntry *write_entry(Cache *cache, const BlobName *name, json_t *meta, Bytes payload, Bytes source) {
    char path[PATH_MAX];
    Draft draft;
    Slice file = {.fd = -1};
    if (!start_blob_draft(cache, name, path, &draft)) return NULL;
    bool is_written = blob_write(draft.fd, payload, source, meta) && open_slice(draft.temporary, &file);
    CacheEntry *entry = is_written ? new_entry(name->key, meta, file.fd, payload.size, source.size) : NULL;
    if (!draft_finish(&draft, entry)) {
        int error = errno;
        cache_entry_release(entry);
        errno = error;
        return NULL;
    }
    struct stat published;
    if (file.size > ALWAYS_VERIFIED_BYTES && fstat(file.fd, &published) == 0) note_verified(cache, &published);
    Index *index = lock_index(cache);
    index_begin(index);
    index_add(index, name, meta, (long long)file.size, wall_seconds());
    index_log(index, name, meta, NULL);
    index_commit(index);
    unlock_index(cache, NULL);
    return entry;
}

CacheEntry *cache_store(Cache *cache, const Key *request, json_t *meta, Bytes payload, Bytes source) {
    enum { ATTEMPTS = 3 };
    BlobName name = name_for(request, meta);
    errno = ENOMEM;
    if (json_object_set_new(meta, "key", json_string(name.key.hex)) != 0) return NULL;
    restart_index_if_needed(cache);
    for (int attempt = 1;; attempt++) {
        CacheEntry *entry = write_entry(cache, &name, meta, payload, source);
        if (entry || errno != ENOENT || attempt == ATTEMPTS) return entry; // else the folder was being removed
    }
}

CacheEntry *cache_receive(Cache *cache, const Key *request, const Key *key, Bytes contents, const json_t *roots) {
    BlobName name = {*request, *key};
    Slice file = {memory_file("kjit-received", contents.data, contents.size), 0, contents.size};
    Blob blob;
    if (file.fd < 0) return NULL;
    if (blob_describe(file, &blob) != BLOB_OK) {
        close(file.fd);
        return NULL;
    }
    if (!blob_is_genuine(&blob, &name) || !inputs_hold(json_object_get(blob.meta, "inputs"), roots, NULL)) {
        close_blob(&blob);
        return NULL;
    }
    restart_index_if_needed(cache);
    if (copy_in_blob(cache, &name, file)) note_use(cache, &name);
    CacheEntry *entry = new_entry(name.key, blob.meta, file.fd, blob.payload_size, blob.source_size);
    json_decref(blob.meta);
    return entry;
}

CacheEntry *cache_entry_unstored(Cache *cache, const Key *request, json_t *meta, Bytes payload, const char *why) {
    BlobName name = name_for(request, meta);
    index_log(lock_index(cache), &name, meta, why);
    unlock_index(cache, NULL);
    return new_entry(name.key, meta, memory_file("kjit-product", payload.data, payload.size), payload.size, 0);
}

bool cache_make_folder(Cache *cache, const char *relative, char *path) {
    return make_folders(cache->folder, 0700) && format_path(path, "%s/%s", cache->folder, relative) &&
           make_folders(path, 0777);
}

Cache *cache_open(const char *folder) {
    Cache *cache = malloc(sizeof *cache);
    if (!cache) return NULL;
    *cache = (Cache){.eviction_lock = PTHREAD_MUTEX_INITIALIZER,
                     .flush_lock = PTHREAD_MUTEX_INITIALIZER,
                     .index_lock = PTHREAD_MUTEX_INITIALIZER,
                     .memory_lock = PTHREAD_MUTEX_INITIALIZER};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    format_path(cache->folder, "%s", folder);
    format_path(cache->index_path, "%s/index/%s-%u-1.sqlite", folder, host, (unsigned)geteuid());
    cache->index = index_open(cache->index_path);
    if (cache->index) return cache;
    free(cache);
    return NULL;
}

void cache_close(Cache *cache) {
    if (!cache) return;
    if (is_folder(cache->folder)) cache_flush(cache);
    index_close(cache->index);
    loose_forget(&cache->loose);
    json_decref(cache->uses);
    json_decref(cache->store_uses);
    json_decref(cache->notes);
    free(cache);
}
