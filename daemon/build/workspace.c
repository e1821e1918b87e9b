#include "daemon/build/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/location.h"

static double free_bytes(const char *path) {
    struct statvfs disk;
    return statvfs(path, &disk) == 0 ? (double)disk.f_bavail * (double)disk.f_frsize : 0;
}

const char *work_folder(Task *task) {
    enum { AMPLE_BYTES = 32 << 20 };
    const char *usual = task->request->service->work_folder, *spare = task->request->service->spare_work_folder;
    double room = make_folders(usual, 0700) ? free_bytes(usual) : 0;
    bool prefers_spare = room < AMPLE_BYTES && is_private_folder(folder_of(task->arena, spare)) &&
                         make_folders(spare, 0700) && free_bytes(spare) > room;
    return prefers_spare ? spare : usual;
}

static const char *file_failure(Task *task, const char *path) {
    task_fail(task, KJIT_ERROR_SYSTEM, "can't use %s: %s", path, strerror(errno));
    return NULL;
}

static void remove_folder(void *path) { remove_tree(path); }

const char *scratch_folder(Task *task) {
    const char *parent = work_folder(task);
    char *path = arena_format(task->arena, "%s/XXXXXX", parent);
    if (!mkdtemp(path)) return file_failure(task, parent);
    return arena_own(task->arena, remove_folder, path);
}

const char *scratch_file(Task *task, const char *folder, const char *name, Bytes contents) {
    if (!folder) return NULL;
    const char *path = arena_format(task->arena, "%s/%s", folder, name);
    bool written = make_folders(folder_of(task->arena, path), 0700) && write_file(path, contents.data, contents.size);
    return written ? path : file_failure(task, path);
}

const char *scratch_link(Task *task, const char *folder, const char *name, const CacheEntry *entry) {
    if (!folder) return NULL;
    const char *path = arena_format(task->arena, "%s/%s", folder, name);
    const char *descriptor = arena_format(task->arena, "/proc/%d/fd/%d", (int)getpid(), entry->fd);
    return symlink(descriptor, path) == 0 ? path : file_failure(task, path);
}

static void unmap(void *mapping) { munmap(((Bytes *)mapping)->data, ((Bytes *)mapping)->size); }

bool map_output(Task *task, const char *path, Bytes *out) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    void *data = fd >= 0 && fstat(fd, &status) == 0 ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                                                    : MAP_FAILED;
    if (data == MAP_FAILED) file_failure(task, path);
    if (fd >= 0) close(fd);
    if (data == MAP_FAILED) return false;
    Bytes *mapping = NEW(task->arena, Bytes);
    *out = *mapping = (Bytes){data, (size_t)status.st_size};
    arena_own(task->arena, unmap, mapping);
    return true;
}
