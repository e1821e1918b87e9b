// Blobs as named files in the cache folder.
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "cache/internal.h"
#include "util/clock.h"
#include "util/strings.h"

static const char DAMAGE_REMARK[] = "its entry had been damaged";

static bool parse_key(const char *text, char follower, Key *key) {
    if (!text || strspn(text, "0123456789abcdef") != KEY_DIGITS || text[KEY_DIGITS] != follower) return false;
    *(char *)mempcpy(key->hex, text, KEY_DIGITS) = '\0';
    return true;
}

bool parse_blob_name(const char *text, BlobName *name) {
    return parse_key(text, '-', &name->request) && parse_key(text + KEY_DIGITS + 1, '\0', &name->key);
}

bool name_of_row(const json_t *row, BlobName *name) {
    return parse_key(get_string(row, "request"), '\0', &name->request) &&
           parse_key(get_string(row, "key"), '\0', &name->key);
}

bool blob_path(const Cache *cache, const BlobName *name, char *path) {
    return format_path(path, "%s/blobs/%.2s/%s-%s", cache->folder, name->request.hex, name->request.hex, name->key.hex);
}

BlobStatus open_blob(Cache *cache, const BlobName *name, Blob *blob) {
    char path[PATH_MAX];
    Slice file;
    if (!blob_path(cache, name, path) || !open_slice(path, &file)) return BLOB_UNREADABLE;
    BlobStatus status = blob_describe(file, blob);
    if (status != BLOB_OK) close(file.fd);
    if (status == BLOB_DAMAGED) discard_blob(cache, name, DAMAGE_REMARK);
    return status;
}

void close_blob(Blob *blob) {
    json_decref(blob->meta);
    close(blob->slice.fd);
}

static bool bears_name(const Blob *blob, const BlobName *name) {
    Key expected = inputs_key(json_object_get(blob->meta, "inputs"), &name->request);
    return equal(expected.hex, name->key.hex) && equal(expected.hex, get_string_or(blob->meta, "key", ""));
}

bool blob_is_genuine(const Blob *blob, const BlobName *name) {
    return bears_name(blob, name) && blob_matches_checksum(blob->slice);
}

bool vet_blob(Cache *cache, const BlobName *name, Blob *blob, bool is_thorough) {
    struct stat file;
    bool is_large = blob->slice.size > ALWAYS_VERIFIED_BYTES && fstat(blob->slice.fd, &file) == 0;
    if (is_large && !is_thorough && was_verified(cache, &file) && bears_name(blob, name)) return true;
    if (blob_is_genuine(blob, name)) {
        if (is_large) note_verified(cache, &file);
        return true;
    }
    close_blob(blob);
    discard_blob(cache, name, DAMAGE_REMARK);
    return false;
}

BlobStatus open_genuine_blob(Cache *cache, const BlobName *name, Blob *blob) {
    BlobStatus status = open_blob(cache, name, blob);
    return status != BLOB_OK || vet_blob(cache, name, blob, true) ? status : BLOB_DAMAGED;
}

bool start_blob_draft(Cache *cache, const BlobName *name, char *path, Draft *draft) {
    char shard[PATH_MAX];
    return format_path(shard, "blobs/%.2s", name->request.hex) && cache_make_folder(cache, shard, path) &&
           blob_path(cache, name, path) && draft_start(draft, path, 0666);
}

void adopt_blob(Cache *cache, const BlobName *name) {
    Blob blob;
    struct stat status;
    if (open_blob(cache, name, &blob) != BLOB_OK) return;
    if (fstat(blob.slice.fd, &status) == 0) {
        index_add(lock_index(cache), name, blob.meta, status.st_size, seconds_of(status.st_mtim));
        unlock_index(cache, NULL);
    }
    close_blob(&blob);
}

bool copy_in_blob(Cache *cache, const BlobName *name, Slice blob) {
    char path[PATH_MAX];
    Draft draft;
    if (!start_blob_draft(cache, name, path, &draft) || !draft_finish(&draft, write_slice(draft.fd, blob)))
        return false;
    adopt_blob(cache, name);
    return true;
}

bool discard_blob(Cache *cache, const BlobName *name, const char *remark) {
    char path[PATH_MAX];
    if (!blob_path(cache, name, path) || (unlink(path) != 0 && errno != ENOENT)) return false;
    Index *index = lock_index(cache);
    index_begin(index);
    index_remove(index, name->key.hex);
    if (remark) index_log(index, name, NULL, remark);
    index_commit(index);
    unlock_index(cache, NULL);
    return true;
}
