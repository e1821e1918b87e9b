// What is held in memory so that a hit needs no write and no wait: uses, counts, notes and verdicts.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cache/internal.h"
#include "util/clock.h"
#include "util/strings.h"

enum { MOST_NOTES = 1024, REDATING_SECONDS = 3600 };

void cache_count(Cache *cache, Counter counter, double amount) {
    pthread_mutex_lock(&cache->memory_lock);
    cache->counts[counter] += amount;
    pthread_mutex_unlock(&cache->memory_lock);
}

void note_use(Cache *cache, const BlobName *name) {
    char text[BLOB_NAME_LENGTH + 1];
    snprintf(text, sizeof text, "%s-%s", name->request.hex, name->key.hex);
    pthread_mutex_lock(&cache->memory_lock);
    if (!cache->uses) cache->uses = json_object();
    json_int_t hits = get_integer(json_object_get(cache->uses, text), "hits") + 1;
    json_object_set_new(cache->uses, text, json_pack("{s:I,s:f}", "hits", hits, "when", wall_seconds()));
    pthread_mutex_unlock(&cache->memory_lock);
}

void cache_note_store_use(Cache *cache, const CacheEntry *entry, const Key *store) {
    char pair[2 * KEY_DIGITS + 1];
    snprintf(pair, sizeof pair, "%s%s", entry->key.hex, store->hex);
    pthread_mutex_lock(&cache->memory_lock);
    if (!cache->store_uses) cache->store_uses = json_object();
    json_object_set_new(cache->store_uses, pair, json_true());
    pthread_mutex_unlock(&cache->memory_lock);
}

void note_verified(Cache *cache, const struct stat *file) {
    pthread_mutex_lock(&cache->memory_lock);
    cache->verified[cache->next_verified++ % COUNT(cache->verified)] = *file;
    pthread_mutex_unlock(&cache->memory_lock);
}

bool was_verified(Cache *cache, const struct stat *file) {
    bool found = false;
    pthread_mutex_lock(&cache->memory_lock);
    for (const struct stat *known = cache->verified; known < cache->verified + COUNT(cache->verified); known++)
        found |= known->st_dev == file->st_dev && known->st_ino == file->st_ino && known->st_size == file->st_size &&
                 known->st_ctim.tv_sec == file->st_ctim.tv_sec && known->st_ctim.tv_nsec == file->st_ctim.tv_nsec;
    pthread_mutex_unlock(&cache->memory_lock);
    return found;
}

static bool touch_row(Cache *cache, const BlobName *name, const json_t *use) {
    bool known = index_touch(lock_index(cache), name->key.hex, get_number(use, "when"), get_integer(use, "hits"));
    unlock_index(cache, NULL);
    return known;
}

// A blob's date tells other hosts, and a rebuilt index, when it was last used. A large one is dated seldom, as it must
// then be verified again.
static void record_use(Cache *cache, const char *text, const json_t *use) {
    BlobName name;
    char path[PATH_MAX];
    if (!parse_blob_name(text, &name) || !blob_path(cache, &name, path)) return;
    struct stat file;
    if (stat(path, &file) == 0 &&
        (file.st_size <= ALWAYS_VERIFIED_BYTES || wall_seconds() - seconds_of(file.st_mtim) > REDATING_SECONDS))
        utimensat(AT_FDCWD, path, NULL, 0);
    if (touch_row(cache, &name, use)) return;
    adopt_blob(cache, &name);
    touch_row(cache, &name, use);
}

static void add_counts(Cache *cache, const double *counts) {
    static const char *const names[COUNTER_KINDS] = {
        "hits",          "misses",        "compiles",          "seconds_saved",
        "remote_hits",   "remote_misses", "remote_rejections", "remote_errors",
        "remote_uploads"};
    Index *index = lock_index(cache);
    index_begin(index);
    for (int i = 0; i < COUNTER_KINDS; i++)
        if (counts[i] != 0) index_count(index, names[i], counts[i]);
    index_commit(index);
    unlock_index(cache, NULL);
}

void cache_flush(Cache *cache) {
    double counts[COUNTER_KINDS], total = 0;
    pthread_mutex_lock(&cache->flush_lock);
    pthread_mutex_lock(&cache->memory_lock);
    json_t *uses = cache->uses, *store_uses = cache->store_uses, *use;
    cache->uses = cache->store_uses = NULL;
    memcpy(counts, cache->counts, sizeof counts);
    memset(cache->counts, 0, sizeof counts);
    pthread_mutex_unlock(&cache->memory_lock);

    for (int i = 0; i < COUNTER_KINDS; i++) total += counts[i];
    if (uses || total != 0) restart_index_if_needed(cache);
    const char *name;
    json_object_foreach(uses, name, use) record_use(cache, name, use);
    json_object_foreach(store_uses, name, use) {
        index_add_store_use(lock_index(cache), key_from_digits(name).hex, name + KEY_DIGITS);
        unlock_index(cache, NULL);
    }
    if (total != 0) add_counts(cache, counts);
    json_decref(store_uses);
    json_decref(uses);
    pthread_mutex_unlock(&cache->flush_lock);
}

static void hold_note(Cache *cache, const char *name, const char *value) {
    pthread_mutex_lock(&cache->memory_lock);
    if (!cache->notes) cache->notes = json_object();
    if (json_object_size(cache->notes) >= MOST_NOTES) json_object_clear(cache->notes);
    json_object_del(cache->notes, name);
    json_object_set_new(cache->notes, name, json_string(value));
    pthread_mutex_unlock(&cache->memory_lock);
}

static char *copy_of(const char *text) { return text ? strdup(text) : NULL; }

char *cache_note(Cache *cache, const char *name) {
    pthread_mutex_lock(&cache->memory_lock);
    char *value = copy_of(get_string(cache->notes, name));
    pthread_mutex_unlock(&cache->memory_lock);
    if (value) return value;
    json_t *rows = unlock_index(cache, index_note(lock_index(cache), name));
    value = copy_of(get_string(json_array_get(rows, 0), "value"));
    json_decref(rows);
    if (value) hold_note(cache, name, value);
    return value;
}

void cache_set_note(Cache *cache, const char *name, const char *value) {
    hold_note(cache, name, value);
    restart_index_if_needed(cache);
    index_set_note(lock_index(cache), name, value);
    unlock_index(cache, NULL);
}
