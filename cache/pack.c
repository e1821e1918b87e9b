#include "cache/pack.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cache/internal.h"
#include "util/strings.h"

typedef struct {
    char magic[8];
    uint64_t format, count;
} Head;

typedef struct __attribute__((packed)) {
    char name[BLOB_NAME_LENGTH];
    uint64_t size;
} Label;

static const Head HEAD = {{'K', 'J', 'I', 'T', 'P', 'A', 'C', 'K'}};

typedef struct {
    int fd, error;
    Amount *written;
} Export;

static void export_blob(Cache *cache, const BlobName *name, void *opaque) {
    Export *export = opaque;
    Blob blob;
    if (export->error || open_genuine_blob(cache, name, &blob) != BLOB_OK) return;
    Label label = {.size = htole64(blob.slice.size)};
    memcpy(stpcpy(stpcpy(label.name, name->request.hex), "-"), name->key.hex, KEY_DIGITS);
    if (!write_all(export->fd, &label, sizeof label) || !write_slice(export->fd, blob.slice)) export->error = errno;
    export->written->entries++;
    export->written->bytes += (long long)blob.slice.size;
    close_blob(&blob);
}

bool cache_export(Cache *cache, const char *path, Amount *written) {
    Draft draft;
    if (!draft_start(&draft, path, 0644)) return false;
    *written = (Amount){0};
    Export export = {draft.fd, lseek(draft.fd, sizeof(Head), SEEK_SET) < 0 ? errno : 0, written};
    visit_blobs(cache, export_blob, &export);
    Head head = HEAD;
    head.format = htole64(PACK_FORMAT);
    head.count = htole64((uint64_t)written->entries);
    errno = export.error;
    return draft_finish(&draft, !errno && lseek(draft.fd, 0, SEEK_SET) == 0 && write_all(draft.fd, &head, sizeof head));
}

static bool take(Slice *rest, size_t size, Slice *taken) {
    if (size > rest->size) return false;
    *taken = (Slice){rest->fd, rest->offset, size};
    *rest = (Slice){rest->fd, rest->offset + (off_t)size, rest->size - size};
    return true;
}

static bool take_into(Slice *rest, void *data, size_t size) {
    Slice taken;
    return take(rest, size, &taken) && read_at(taken.fd, data, size, taken.offset);
}

typedef struct {
    Cache *cache;
    Amount *added;
    long long *held;
} Import;

static const char *check_record(Import *import, const BlobName *name, Slice record) {
    Blob blob;
    BlobStatus status = blob_describe(record, &blob);
    if (status == BLOB_UNREADABLE) return "it holds an entry that this kjit can't read";
    bool is_genuine = status == BLOB_OK && blob_is_genuine(&blob, name);
    if (status == BLOB_OK) json_decref(blob.meta);
    return is_genuine ? NULL : "it holds a damaged entry";
}

static const char *store_record(Import *import, const BlobName *name, Slice record) {
    Blob blob;
    if (open_genuine_blob(import->cache, name, &blob) == BLOB_OK) {
        close_blob(&blob);
        ++*import->held;
        return NULL;
    }
    if (!copy_in_blob(import->cache, name, record)) return strerror(errno);
    import->added->entries++;
    import->added->bytes += (long long)record.size;
    return NULL;
}

static const char *read_pack(Import *import, Slice rest, const char *(*use)(Import *, const BlobName *, Slice)) {
    Head head;
    if (!take_into(&rest, &head, sizeof head) || memcmp(head.magic, HEAD.magic, sizeof head.magic) != 0)
        return "it is not an exported kjit cache";
    if (le64toh(head.format) != PACK_FORMAT) return "it is in a format that this kjit can't read";
    for (uint64_t i = 0; i < le64toh(head.count); i++) {
        Label label;
        Slice record;
        if (!take_into(&rest, &label, sizeof label) || !take(&rest, le64toh(label.size), &record))
            return "it is cut short";
        char text[BLOB_NAME_LENGTH + 1] = "";
        BlobName name;
        if (!parse_blob_name(memcpy(text, label.name, sizeof label.name), &name)) return "it holds a damaged name";
        const char *problem = use(import, &name, record);
        if (problem) return problem;
    }
    return rest.size ? "it goes on past its last entry" : NULL;
}

const char *cache_import(Cache *cache, Slice pack, Amount *added, long long *held) {
    *added = (Amount){0};
    *held = 0;
    Import import = {cache, added, held};
    const char *problem = read_pack(&import, pack, check_record);
    if (problem) return problem;
    restart_index_if_needed(cache);
    return read_pack(&import, pack, store_record);
}
