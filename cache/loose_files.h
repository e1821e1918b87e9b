// What the cache holds besides blobs: tuning results, sources kept for debuggers, the indexes of hosts that have left,
// and the old versions of extensions. No index lists these, so they are found by walking their folders. They count
// against the size limit, and are evicted with the blobs, in order of use. Not thread-safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *path;
    long long bytes;
    double used;
    enum { LOOSE_PLAIN, LOOSE_INDEX, LOOSE_OLD_VERSION } kind;
} LooseFile;

typedef struct {
    LooseFile *files; // most recently used first
    size_t count, capacity;
    long long bytes;
    double folder_dates, next_survey;
} LooseFiles;

// Unless it is forced, this walks the folders only if they have changed, and takes a twentieth of the time at most.
void loose_survey(LooseFiles *loose, const char *cache_folder, const char *own_index, bool is_forced);
void loose_forget(LooseFiles *loose);

// Removes the least recently used, or moves it up if it has been used since the survey. False when none was used before
// `time`. Adds the bytes that it removed to `freed`.
bool loose_evict_before(LooseFiles *loose, double time, long long *freed);

// Every container has a new host name, and so an index. This keeps only the latest few of those that have left.
void remove_old_indexes(const char *cache_folder, const char *own_index);
