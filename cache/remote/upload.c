#include "cache/remote/upload.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/blob.h"
#include "cache/remote/candidates.h"
#include "util/clock.h"

typedef struct {
    Remote *remote;
    const Key *request;
    int fd;
    Candidate candidate;
    Problem *problem;
} Upload;

// Updates the exchange, as store_exchange does.
static StoreOutcome run(Upload *upload, Exchange *exchange) {
    exchange->deadline = monotonic_seconds() + upload_seconds(upload->remote, exchange->data.size);
    StoreOutcome outcome = remote_exchange(upload->remote, exchange);
    if (is_error(outcome)) *upload->problem = exchange->problem;
    return outcome;
}

// One that is missing or too large reads as empty.
static bool get_list(Upload *upload, Bytes *list) {
    Exchange get = {STORE_GET, list_name(upload->request), .limit = MAX_LIST_BYTES};
    bool succeeded = !is_error(run(upload, &get));
    *list = get.data;
    return succeeded;
}

static bool put_blob(Upload *upload) {
    Exchange put = {STORE_PUT, blob_name(upload->request, &upload->candidate)};
    Bytes blob = {malloc(upload->candidate.bytes), upload->candidate.bytes};
    bool is_sealed = blob.data && read_at(upload->fd, blob.data, blob.size, 0) &&
                     seal(&upload->remote->signer, put.name.text, blob, &put.data);
    free(blob.data);
    return is_sealed && run(upload, &put) == STORE_OK;
}

static bool put_in_list(Upload *upload) {
    Bytes old;
    Exchange put = {STORE_PUT, list_name(upload->request)};
    bool is_ready = get_list(upload, &old) &&
                    add_candidate(&upload->remote->signer, upload->request, &upload->candidate, old, &put.data);
    free(old.data);
    return is_ready && run(upload, &put) == STORE_OK;
}

static UploadOutcome put_entry(Upload *upload) {
    static pthread_mutex_t locks[16]; // so that this host's own uploads don't lose each other's candidates
    pthread_mutex_t *lock = &locks[strtol(upload->request->hex + KEY_DIGITS - 1, NULL, 16)];
    if (!put_blob(upload)) return UPLOAD_FAILED;
    pthread_mutex_lock(lock);
    bool is_listed = put_in_list(upload);
    pthread_mutex_unlock(lock);
    if (is_listed) cache_count(upload->remote->cache, COUNTER_REMOTE_UPLOADS, 1);
    return is_listed ? UPLOAD_DONE : UPLOAD_FAILED;
}

// A store evicts lists and blobs on their own, so being listed is not enough.
static bool is_held(Upload *upload, const TrustedKeys *signers, Bytes list) {
    ListReader reader = {signers, list_name(upload->request), list};
    for (Candidate listed; next_candidate(&reader, &listed);) {
        json_decref(listed.inputs);
        Exchange has = {STORE_HAS, blob_name(upload->request, &listed)};
        if (equal(listed.key.hex, upload->candidate.key.hex) && run(upload, &has) == STORE_OK) return true;
    }
    return false;
}

static UploadOutcome put_entry_if_missing(Upload *upload) {
    const Remote *remote = upload->remote;
    Bytes list;
    if (!get_list(upload, &list)) return UPLOAD_FAILED;
    bool is_there = is_held(upload, &(TrustedKeys){{remote->signer.public_key}, 1}, list) ||
                    is_held(upload, &remote->trusted, list);
    free(list.data);
    return is_there ? UPLOAD_NEEDLESS : put_entry(upload);
}

// A copy in memory, or -1. The source is kept only for people, and a digest of it lets `kjit cache why` tell an edit.
static int copy_without_source(const Blob *blob) {
    Bytes payload = {malloc(blob->payload_size + blob->source_size + 1), blob->payload_size};
    bool is_read = payload.data && blob_matches_checksum(blob->slice) &&
                   read_at(blob->slice.fd, payload.data, payload.size + blob->source_size, 0);
    if (is_read && blob->source_size)
        json_object_set_new(blob->meta, "source_digest",
                            json_string(key_of(payload.data + payload.size, blob->source_size).hex));
    int fd = is_read ? memory_file("kjit-upload", "", 0) : -1;
    bool is_written = fd >= 0 && blob_write(fd, payload, (Bytes){0}, blob->meta);
    free(payload.data);
    if (fd >= 0 && !is_written) close(fd);
    return is_written ? fd : -1;
}

static UploadOutcome with_blob(Upload upload, int fd, UploadOutcome (*put)(Upload *)) {
    struct stat file;
    Blob blob;
    set_problem(upload.problem, "an entry can't be read, or memory ran out");
    if (fstat(fd, &file) != 0) return UPLOAD_FAILED;
    if (file.st_size > MAX_SHARED_BYTES) return UPLOAD_TOO_LARGE;
    if (blob_describe((Slice){fd, 0, (size_t)file.st_size}, &blob) != BLOB_OK) return UPLOAD_FAILED;
    UploadOutcome outcome = UPLOAD_FAILED;
    upload.fd = copy_without_source(&blob);
    if (upload.fd >= 0 && fstat(upload.fd, &file) == 0) {
        upload.candidate = (Candidate){.key = key_from_digits(get_string(blob.meta, "key")),
                                       .bytes = (size_t)file.st_size,
                                       .signer = upload.remote->signer.public_key,
                                       .inputs = json_object_get(blob.meta, "inputs")};
        outcome = put(&upload);
    }
    if (upload.fd >= 0) close(upload.fd);
    json_decref(blob.meta);
    return outcome;
}

UploadOutcome upload(Remote *remote, const Key *request, int fd, Problem *problem) {
    return with_blob((Upload){remote, request, .problem = problem}, fd, put_entry);
}

UploadOutcome upload_if_missing(Remote *remote, const Key *request, int fd, Problem *problem) {
    return with_blob((Upload){remote, request, .problem = problem}, fd, put_entry_if_missing);
}
