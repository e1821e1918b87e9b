// What the cache's own files share.
#pragma once

#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

#include "cache/blob.h"
#include "cache/loose_files.h"
#include "cache/upkeep.h"

enum { BLOB_NAME_LENGTH = 2 * KEY_DIGITS + 1 };

// Larger blobs, such as precompiled headers, are verified once for as long as their file stays the same.
enum { ALWAYS_VERIFIED_BYTES = 4 << 20 };

struct Cache {
    char folder[PATH_MAX], index_path[PATH_MAX];

    atomic_bool needs_refill; // the index has started again, and doesn't know of all blobs

    // The locks are taken in this order.
    pthread_mutex_t eviction_lock; // guards `loose` too
    LooseFiles loose;
    pthread_mutex_t flush_lock;
    pthread_mutex_t index_lock; // held for a statement or a small batch, and never while a blob is read or written
    Index *index;

    pthread_mutex_t memory_lock; // guards all below, and is never held for any input or output
    double counts[COUNTER_KINDS];
    json_t *uses;       // hits by blob name, since the last flush
    json_t *store_uses; // a set of an entry's key followed by a store's, since the last flush
    json_t *notes;
    struct stat verified[32]; // large blobs, as their files were when their checksums held
    size_t next_verified;
};

Index *lock_index(Cache *cache);
json_t *unlock_index(Cache *cache, json_t *rows); // returns the rows

// Makes a folder below the cache's, and puts its path in `path`, which holds PATH_MAX bytes.
bool cache_make_folder(Cache *cache, const char *relative, char *path);

bool parse_blob_name(const char *text, BlobName *name);
bool name_of_row(const json_t *row, BlobName *name);
bool blob_path(const Cache *cache, const BlobName *name, char *path);

// On BLOB_OK the caller closes the blob. A missing one is BLOB_UNREADABLE; a damaged one is discarded.
BlobStatus open_blob(Cache *cache, const BlobName *name, Blob *blob);
BlobStatus open_genuine_blob(Cache *cache, const BlobName *name, Blob *blob);
void close_blob(Blob *blob);

// Whether the blob matches its checksum, and is the one that the name stands for.
bool blob_is_genuine(const Blob *blob, const BlobName *name);

// Closes and discards the blob unless it is genuine. A thorough check reads even a large blob that was verified before.
bool vet_blob(Cache *cache, const BlobName *name, Blob *blob, bool is_thorough);

// `path` holds PATH_MAX bytes, and must last as long as the draft.
bool start_blob_draft(Cache *cache, const BlobName *name, char *path, Draft *draft);

// Adds a blob that the index doesn't know of.
void adopt_blob(Cache *cache, const BlobName *name);

// Stores and adopts a whole blob that has been checked. Fails with errno set.
bool copy_in_blob(Cache *cache, const BlobName *name, Slice blob);

// False when the blob is there and can't be removed. A `remark` is logged.
bool discard_blob(Cache *cache, const BlobName *name, const char *remark);

typedef void BlobVisitor(Cache *cache, const BlobName *name, void *context);
void visit_blobs(Cache *cache, BlobVisitor *visit, void *context);

// Looks afresh, and returns their bytes.
long long survey_loose_files(Cache *cache);

void restart_index_if_needed(Cache *cache);
void repair_index_if_needed(Cache *cache); // and refills it

void note_use(Cache *cache, const BlobName *name);
void note_verified(Cache *cache, const struct stat *file);
bool was_verified(Cache *cache, const struct stat *file);
