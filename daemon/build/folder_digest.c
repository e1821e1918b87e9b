// Three things stand between a request and the reading of every file:
//   1. The daemon keeps each digest while inotify reports no change in any of the folders.
//   2. Otherwise it walks the folder, and takes a stamp of every file's inode, size and dates.
//   3. A memo has the digest for that stamp, unless a file has changed or the cache is new.
// A folder is watched before it is listed, so no change falls between the walk and the events.
#include "daemon/build/folder_digest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <math.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "daemon/build/memo.h"
#include "util/clock.h"

enum {
    CHANGES = IN_MODIFY | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF,
    UNWATCHED_SECONDS = 60, // for edits that raise no event here; NFS keeps a file's dates as long
    COARSEST_DATE_SECONDS = 2,
    ZFS_MAGIC = 0x2fc12fc1,
};

typedef struct {
    dev_t device;
    ino_t inode;
    NameFilter *counts;
    Key digest;
    unsigned long changes; // the count when the walk began
    double expires;
} KnownFolder;

typedef struct {
    Arena *arena;
    NameFilter *counts;
    size_t top_length;
    LIST(struct stat) ancestors;
    Strings files;
    KeyBuilder stamp;
    double started, lifetime;
} Walk;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KnownFolder known[64];
static size_t next_known;
static unsigned long changes = 1;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int events = -1;
static atomic_long spare_watches; // for single files. The limit is shared with the user's editor.

static void start_watching(void) {
    events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    char limit[32] = "";
    int fd = open("/proc/sys/fs/inotify/max_user_watches", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, limit, sizeof limit - 1) > 0) spare_watches = strtol(limit, NULL, 10) / 4;
    if (fd >= 0) close(fd);
}

static unsigned long count_changes(void) {
    pthread_once(&once, start_watching);
    pthread_mutex_lock(&lock);
    for (char batch[4096]; events >= 0 && read(events, batch, sizeof batch) > 0;) changes++;
    unsigned long count = changes;
    pthread_mutex_unlock(&lock);
    return count;
}

static bool is_local(const char *folder) {
    static const unsigned long kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
                                          ZFS_MAGIC,        TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC};
    struct statfs system = {0};
    statfs(folder, &system);
    for (size_t i = 0; i < COUNT(kinds); i++)
        if ((unsigned long)system.f_type == kinds[i]) return true;
    return false;
}

// A write by another of its names raises no event in this folder. uv and conda install by hard links.
static void watch_linked_file(Walk *walk, const char *path, struct stat *status) {
    int watch = spare_watches ? inotify_add_watch(events, path, CHANGES) : -1;
    if (watch >= 0) stat(path, status); // as it is now that it is watched
    if (watch >= 0 && watch <= spare_watches) return;
    spare_watches = 0;
    walk->lifetime = fmin(walk->lifetime, UNWATCHED_SECONDS);
}

static void visit_file(Walk *walk, const char *path, struct stat *status, bool is_link) {
    if (is_link || status->st_nlink > 1) watch_linked_file(walk, path, status);
    ADD(walk->arena, &walk->files, path);
    // A second write in the same tick of the file system's clock would leave the dates as they are.
    bool is_fresh = fabs(walk->started - seconds_of(status->st_ctim)) < COARSEST_DATE_SECONDS;
    long long facts[] = {(long long)status->st_ino, status->st_size,
                         status->st_mtim.tv_sec,    status->st_ctim.tv_sec,
                         status->st_ctim.tv_nsec,   is_fresh ? llround(walk->started * 1e6) : 0};
    key_add(&walk->stamp, path);
    key_add_bytes(&walk->stamp, facts, sizeof facts);
}

static bool is_visible(const Walk *walk, const char *folder, const char *name, bool is_folder) {
    if (strlen(folder) > walk->top_length || !walk->counts) return true;
    return walk->counts(is_folder ? arena_format(walk->arena, "%s/", name) : name);
}

static void visit_folder(Walk *walk, const char *folder, const struct stat *own) {
    EACH(outer, walk->ancestors) {
        if (outer->st_dev == own->st_dev && outer->st_ino == own->st_ino) return; // links form a loop
    }
    if (inotify_add_watch(events, folder, CHANGES) < 0 && errno != EACCES) walk->lifetime = 0;
    DIR *listing = opendir(folder);
    if (!listing) return;
    PUSH(walk->arena, &walk->ancestors, *own);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (*entry->d_name == '.' || fstatat(dirfd(listing), entry->d_name, &status, 0) != 0 ||
            !is_visible(walk, folder, entry->d_name, S_ISDIR(status.st_mode)))
            continue;
        char *path = arena_alloc(walk->arena, strlen(folder) + strlen(entry->d_name) + 2);
        stpcpy(stpcpy(stpcpy(path, folder), "/"), entry->d_name);
        if (S_ISDIR(status.st_mode)) visit_folder(walk, path, &status);
        if (S_ISREG(status.st_mode)) visit_file(walk, path, &status, entry->d_type == DT_LNK);
    }
    closedir(listing);
    walk->ancestors.count--;
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool add_chunk(void *key, const char *data, size_t size) {
    key_add_bytes(key, data, size);
    return true;
}

static Key read_digest(const Walk *walk) {
    KeyBuilder key;
    key_start(&key, "folder");
    if (walk->files.count) qsort((void *)walk->files.items, walk->files.count, sizeof(char *), compare_paths);
    EACH(path, walk->files) {
        key_add(&key, *path + walk->top_length);
        Slice file;
        if (!open_slice(*path, &file)) continue;
        for_each_chunk(file, add_chunk, &key);
        close(file.fd);
    }
    return key_finish(&key);
}

static void study_folder(Task *task, const char *folder, const struct stat *status, KnownFolder *out) {
    Arena arena = {0};
    Walk walk = {.arena = &arena,
                 .counts = out->counts,
                 .top_length = strlen(folder),
                 .started = wall_seconds(),
                 .lifetime = is_local(folder) ? INFINITY : UNWATCHED_SECONDS};
    key_start(&walk.stamp, "which digest a folder has");
    visit_folder(&walk, folder, status);
    Key stamp = key_finish(&walk.stamp);
    const json_t *answer = recall_memo(task, &stamp);
    if (!answer) answer = remember_memo(task, &stamp, json_string(read_digest(&walk).hex), (Strings){0});
    out->digest = key_from_digits(json_string_value(answer));
    out->expires = monotonic_seconds() + walk.lifetime;
    arena_free(&arena);
}

// With the lock held.
static KnownFolder *find_known(const KnownFolder *wanted) {
    for (KnownFolder *folder = known; folder < known + COUNT(known); folder++)
        if (folder->device == wanted->device && folder->inode == wanted->inode && folder->counts == wanted->counts)
            return folder;
    return NULL;
}

static bool recall_digest(KnownFolder *wanted) {
    pthread_mutex_lock(&lock);
    const KnownFolder *folder = find_known(wanted);
    bool holds = folder && folder->changes == wanted->changes && monotonic_seconds() < folder->expires;
    if (holds) wanted->digest = folder->digest;
    pthread_mutex_unlock(&lock);
    return holds;
}

static void remember_digest(const KnownFolder *folder) {
    pthread_mutex_lock(&lock);
    KnownFolder *place = find_known(folder);
    *(place ? place : &known[next_known++ % COUNT(known)]) = *folder;
    pthread_mutex_unlock(&lock);
}

bool key_add_folder(Task *task, KeyBuilder *key, const char *folder, NameFilter *counts) {
    struct stat status;
    if (stat(folder, &status) != 0) return true;
    KnownFolder now = {.device = status.st_dev, .inode = status.st_ino, .counts = counts, .changes = count_changes()};
    if (!recall_digest(&now)) {
        if (!may_wait(task)) return false;
        study_folder(task, folder, &status, &now);
        remember_digest(&now);
    }
    atomic_compare_exchange_strong(&task->request->folder_changes, &(unsigned long){0}, now.changes);
    key_add(key, now.digest.hex);
    return true;
}

bool folders_have_changed(const Request *request) {
    return request->folder_changes && request->folder_changes != count_changes();
}
