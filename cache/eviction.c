// Keeps the cache within its limit, by evicting the least recently used.
#include <sys/stat.h>

#include "cache/internal.h"
#include "util/clock.h"

enum { BATCH = 64 };

typedef struct {
    Cache *cache;
    long long excess;
    Amount removed;
} Eviction;

// True when the row has left the head of the line. One whose blob another host has used since goes to its new place.
static bool evict_row(Eviction *eviction, const json_t *row) {
    BlobName name;
    char path[PATH_MAX];
    struct stat status;
    if (!name_of_row(row, &name) || !blob_path(eviction->cache, &name, path)) return false;
    bool is_there = stat(path, &status) == 0;
    if (is_there && seconds_of(status.st_mtim) > get_number(row, "used") + 1 &&
        seconds_of(status.st_mtim) < wall_seconds()) {
        bool moved = index_touch(lock_index(eviction->cache), name.key.hex, seconds_of(status.st_mtim), 0);
        unlock_index(eviction->cache, NULL);
        return moved;
    }
    if (!discard_blob(eviction->cache, &name, "its entry had been evicted")) return false;
    eviction->excess -= get_integer(row, "bytes");
    eviction->removed.entries += is_there;
    eviction->removed.bytes += is_there ? status.st_size : 0;
    return true;
}

static void evict_loose_files(Eviction *eviction, double used_before) {
    LooseFiles *loose = &eviction->cache->loose;
    for (long long before = loose->bytes;
         eviction->excess > 0 && loose_evict_before(loose, used_before, &eviction->removed.bytes);
         before = loose->bytes)
        eviction->excess -= before - loose->bytes;
}

static void evict(Eviction *eviction, double spared_since) {
    json_t *previous = NULL;
    for (bool advanced = true; advanced && eviction->excess > 0;) {
        json_t *rows = unlock_index(eviction->cache, index_oldest(lock_index(eviction->cache), BATCH)), *row;
        bool is_stuck = json_equal(rows, previous); // the index takes no changes
        advanced = false;
        for (size_t i = 0; !is_stuck && (row = json_array_get(rows, i)); i++) {
            if (get_number(row, "used") >= spared_since) break;
            evict_loose_files(eviction, get_number(row, "used"));
            if (eviction->excess <= 0) break;
            advanced |= evict_row(eviction, row);
        }
        json_decref(previous);
        previous = rows;
    }
    json_decref(previous);
    evict_loose_files(eviction, spared_since);
}

static long long bytes_of_blobs(Cache *cache) {
    json_t *totals = unlock_index(cache, index_totals(lock_index(cache)));
    long long bytes = get_integer(totals, "bytes");
    json_decref(totals);
    return bytes;
}

long long survey_loose_files(Cache *cache) {
    pthread_mutex_lock(&cache->eviction_lock);
    loose_survey(&cache->loose, cache->folder, cache->index_path, true);
    long long bytes = cache->loose.bytes;
    pthread_mutex_unlock(&cache->eviction_lock);
    return bytes;
}

// A request that leaves the blobs within the limit doesn't wait for another's eviction.
static bool take_turn_to_evict(Cache *cache, long long limit) {
    if (bytes_of_blobs(cache) <= limit) return pthread_mutex_trylock(&cache->eviction_lock) == 0;
    return pthread_mutex_lock(&cache->eviction_lock) == 0;
}

Amount cache_trim(Cache *cache, long long limit, double spared_since) {
    repair_index_if_needed(cache);
    Eviction eviction = {.cache = cache};
    if (!take_turn_to_evict(cache, limit)) return eviction.removed;
    loose_survey(&cache->loose, cache->folder, cache->index_path, false);
    if (bytes_of_blobs(cache) + cache->loose.bytes > limit) {
        cache_flush(cache);
        eviction.excess = bytes_of_blobs(cache) + cache->loose.bytes - limit;
        evict(&eviction, spared_since);
        index_count(lock_index(cache), "evictions", (double)eviction.removed.entries);
        unlock_index(cache, NULL);
    }
    pthread_mutex_unlock(&cache->eviction_lock);
    return eviction.removed;
}
