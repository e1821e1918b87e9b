// A folder of build products, shared between threads, processes and hosts (docs/guarantees.md).
//
//     blobs/RR/REQUEST-KEY       one product; REQUEST hashes what was asked for, and KEY adds the files that were read
//     index/HOST-UID-1.sqlite    the index of this host and user
//     tuned/                     kjit 0.1's winners of kjit.tune, each until it is taken into a blob
//     sources/                   source text that debuggers are pointed to
//     libraries/                 links to the extensions that have old versions (old_versions.h)
//
// Invariants: a blob appears by rename and never changes; it is verified before it is handed out; an entry that has
// been handed out stays readable through its descriptor, whatever happens to the folder; finding an entry never waits
// for another thread's use of the index, and writes nothing.
#pragma once

#include <stdatomic.h>

#include "cache/key.h"
#include "util/files.h"
#include "util/json.h"

typedef struct Cache Cache;

typedef struct {
    atomic_int references;
    Key key;
    json_t *meta; // "key", "inputs" (see inputs.h), "kind", "name", "target", "seconds", "created", and the maker's
    int fd;       // the payload is the first `size` bytes, and the source follows
    size_t size, source_size;
} CacheEntry;

typedef enum {
    COUNTER_HITS,
    COUNTER_MISSES,
    COUNTER_COMPILES,
    COUNTER_SECONDS_SAVED,
    COUNTER_REMOTE_HITS,
    COUNTER_REMOTE_MISSES,
    COUNTER_REMOTE_REJECTIONS,
    COUNTER_REMOTE_ERRORS,
    COUNTER_REMOTE_UPLOADS,
    COUNTER_KINDS
} Counter;

// Touches no file yet, and works, holding nothing, where the folder can't be made. NULL only when memory runs out.
Cache *cache_open(const char *folder);
void cache_close(Cache *cache);

// The entry for this request whose inputs still hold, or NULL.
CacheEntry *cache_find(Cache *cache, const Key *request, const json_t *roots);

// For a caller that must not wait for a user's file: gives up at the first entry that depends on one.
CacheEntry *cache_find_self_contained(Cache *cache, const Key *request, const json_t *roots);

// NULL, with errno set, when the product can't be stored.
CacheEntry *cache_store(Cache *cache, const Key *request, json_t *meta, Bytes payload, Bytes source);

// Takes in another host's blob, if it passes all that a local one must. Where it can't be stored it lives in memory.
CacheEntry *cache_receive(Cache *cache, const Key *request, const Key *key, Bytes blob, const json_t *roots);

// An entry that lives in memory alone, or NULL. `why` says why it isn't stored.
CacheEntry *cache_entry_unstored(Cache *cache, const Key *request, json_t *meta, Bytes payload, const char *why);
CacheEntry *cache_entry_retain(CacheEntry *entry);
void cache_entry_release(CacheEntry *entry);

// Uses and counts gather in memory until cache_flush.
void cache_count(Cache *cache, Counter counter, double amount);
void cache_note_store_use(Cache *cache, const CacheEntry *entry, const Key *store);
void cache_flush(Cache *cache);

// Small facts about this host that outlive the daemon. The caller frees the value.
char *cache_note(Cache *cache, const char *name);
void cache_set_note(Cache *cache, const char *name, const char *value);
