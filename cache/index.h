// One host's SQLite index of the blobs, with its counters. The blobs are the truth: when the index is missing, garbled
// or unwritable it starts again empty (in memory if need be) and asks to be refilled. Not thread-safe.
#pragma once

#include "cache/key.h"
#include "util/json.h"

typedef struct Index Index;

typedef struct {
    Key request, key;
} BlobName;

#define INDEX_ORDERS "used created size seconds hits name"

// NULL and 0 select all.
typedef struct {
    const char *key_start, *kind, *target, *name_part;
    const char *store; // that they were built or used with, as given to cache_note_store_use
    const char *order; // one of INDEX_ORDERS; the most comes first
    int limit;
} IndexFilter;

Index *index_open(const char *path); // connects at its first use
void index_close(Index *index);
bool index_remove_files(const char *path);

// Starts again if the file was found garbled or has been removed. True, once, after each new start.
bool index_needs_refill(Index *index);

// Reads the whole file, so that index_needs_refill learns of any damage.
void index_check(Index *index);

void index_add(Index *index, const BlobName *name, const json_t *meta, long long bytes, double used);
void index_remove(Index *index, const char *key);
bool index_touch(Index *index, const char *key, double when, long long hits); // false when it has no such entry
void index_add_store_use(Index *index, const char *key, const char *store);
void index_count(Index *index, const char *counter, double amount);
void index_forget_history(Index *index); // counters and events
void index_set_note(Index *index, const char *name, const char *value);
void index_begin(Index *index);
void index_commit(Index *index);

// The latest events are kept: a making, with its metadata, or a loss, without. `remark` says why the product isn't
// in the cache, and is NULL for a making that was stored.
void index_log(Index *index, const BlobName *name, const json_t *meta, const char *remark);

// A new object of "entries", "bytes" and the counters, or NULL.
json_t *index_totals(Index *index);

// These return a new array of rows, each an object by column name, or NULL.
json_t *index_variants(Index *index, const Key *request); // most recently used first
json_t *index_entries(Index *index, const IndexFilter *filter);
json_t *index_shard(Index *index, const char *request_start);
json_t *index_shards(Index *index);
json_t *index_oldest(Index *index, int count);
json_t *index_note(Index *index, const char *name);
json_t *index_makings(Index *index, int count);                // newest first
json_t *index_loss_before(Index *index, const json_t *making); // of the same key
json_t *index_neighbours(Index *index, const json_t *making);  // older entries of the same request or name
