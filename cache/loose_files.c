#include "cache/loose_files.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/index.h"
#include "cache/old_versions.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/strings.h"

enum { MOST_IDLE_INDEXES = 16, INDEX_KEPT_SECONDS = 7 * 24 * 3600, KILLED_AFTER_SECONDS = 3600 };
enum { SURVEYS_SHARE = 20 };

static void add_file(LooseFiles *loose, const char *path, LooseFile file) {
    if (loose->count == loose->capacity) {
        size_t capacity = 2 * loose->capacity + 64;
        LooseFile *files = realloc(loose->files, capacity * sizeof *files);
        if (!files) return;
        loose->files = files;
        loose->capacity = capacity;
    }
    if (!(file.path = strdup(path))) return;
    loose->files[loose->count++] = file;
    loose->bytes += file.bytes;
}

static void drop_last(LooseFiles *loose) {
    LooseFile *last = &loose->files[--loose->count];
    loose->bytes -= last->bytes;
    free(last->path);
}

void loose_forget(LooseFiles *loose) {
    while (loose->count) drop_last(loose);
    free(loose->files);
    *loose = (LooseFiles){0};
}

// Debuggers read a source without telling us, which only its access time shows.
static bool describe_file(const char *path, LooseFile *file) {
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode)) return false;
    double written = seconds_of(status.st_mtim), read = seconds_of(status.st_atim);
    *file = (LooseFile){.bytes = status.st_size, .used = read > written ? read : written};
    return true;
}

// False for one that is in use. SQLite's log lies beside an index that is open, or whose daemon was killed.
static bool describe_idle_index(const char *path, LooseFile *file) {
    char log[PATH_MAX];
    struct stat status;
    if (!ends_with(path, ".sqlite") || lstat(path, &status) != 0) return false;
    *file = (LooseFile){.bytes = status.st_size, .used = seconds_of(status.st_mtim), .kind = LOOSE_INDEX};
    if (!format_path(log, "%s-wal", path) || lstat(log, &status) != 0) return true;
    file->bytes += status.st_size;
    if (seconds_of(status.st_mtim) > file->used) file->used = seconds_of(status.st_mtim);
    return wall_seconds() - file->used > KILLED_AFTER_SECONDS;
}

static void add_folder(LooseFiles *loose, const char *parent, const char *name, int depth, const char *own_index) {
    char folder[PATH_MAX], path[PATH_MAX];
    struct stat status;
    bool is_real = format_path(folder, "%s/%s", parent, name) && lstat(folder, &status) == 0 && S_ISDIR(status.st_mode);
    DIR *listing = is_real ? opendir(folder) : NULL;
    if (!listing) return;
    for (struct dirent *item; (item = readdir(listing));) {
        LooseFile file;
        if (one_of(item->d_name, ". ..") || !format_path(path, "%s/%s", folder, item->d_name)) continue;
        if (depth > 1)
            add_folder(loose, folder, item->d_name, depth - 1, own_index);
        else if (own_index ? !equal(path, own_index) && describe_idle_index(path, &file) : describe_file(path, &file))
            add_file(loose, path, file);
    }
    closedir(listing);
}

static void add_old_version(const char *path, void *loose) {
    LooseFile file;
    if (!describe_file(path, &file)) return;
    file.kind = LOOSE_OLD_VERSION;
    add_file(loose, path, file);
}

static int later_first(const void *first, const void *second) {
    double a = ((const LooseFile *)first)->used, b = ((const LooseFile *)second)->used;
    return (a < b) - (a > b);
}

static void sort_by_use(LooseFiles *loose) {
    if (loose->count) qsort(loose->files, loose->count, sizeof *loose->files, later_first);
}

// `loose` starts empty.
static void add_recent_indexes(LooseFiles *loose, const char *cache_folder, const char *own_index) {
    add_folder(loose, cache_folder, "index", 1, own_index);
    sort_by_use(loose);
    while (loose->count && (loose->count > MOST_IDLE_INDEXES ||
                            wall_seconds() - loose->files[loose->count - 1].used > INDEX_KEPT_SECONDS)) {
        index_remove_files(loose->files[loose->count - 1].path);
        drop_last(loose);
    }
}

void remove_old_indexes(const char *cache_folder, const char *own_index) {
    LooseFiles indexes = {0};
    add_recent_indexes(&indexes, cache_folder, own_index);
    loose_forget(&indexes);
}

static double date_of(const char *cache_folder, const char *name) {
    char path[PATH_MAX];
    struct stat status;
    return format_path(path, "%s/%s", cache_folder, name) && stat(path, &status) == 0 ? seconds_of(status.st_mtim) : 0;
}

void loose_survey(LooseFiles *loose, const char *cache_folder, const char *own_index, bool is_forced) {
    double start = monotonic_seconds();
    double dates =
        date_of(cache_folder, "tuned") + date_of(cache_folder, "sources") + date_of(cache_folder, "libraries");
    if (!is_forced && (dates == loose->folder_dates || start < loose->next_survey)) return;
    loose_forget(loose);
    add_recent_indexes(loose, cache_folder, own_index);
    add_folder(loose, cache_folder, "tuned", 1, NULL);
    add_folder(loose, cache_folder, "sources", 2, NULL);
    visit_old_versions(cache_folder, add_old_version, loose);
    sort_by_use(loose);
    loose->folder_dates = dates;
    loose->next_survey = start + SURVEYS_SHARE * (monotonic_seconds() - start);
}

static bool remove_with_empty_folder(char *path) {
    if (unlink(path) != 0) return false;
    *strrchr(path, '/') = '\0';
    if (!equal(base_name(path), "tuned")) rmdir(path);
    return true;
}

static bool remove_file(LooseFile *file) {
    if (file->kind == LOOSE_INDEX) return index_remove_files(file->path);
    if (file->kind == LOOSE_OLD_VERSION) return is_old_version(file->path) && unlink(file->path) == 0;
    return remove_with_empty_folder(file->path);
}

bool loose_evict_before(LooseFiles *loose, double time, long long *freed) {
    LooseFile *oldest = loose->count ? &loose->files[loose->count - 1] : NULL, now;
    if (!oldest || oldest->used >= time) return false;
    bool is_there = (oldest->kind == LOOSE_INDEX ? describe_idle_index : describe_file)(oldest->path, &now);
    if (is_there && now.used > oldest->used) {
        oldest->used = now.used;
        sort_by_use(loose);
        return true;
    }
    if (is_there && remove_file(oldest)) *freed += now.bytes;
    drop_last(loose);
    return true;
}
