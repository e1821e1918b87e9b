#include "daemon/extension/link/delivery.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"

enum { VERSION_DIGITS = 16, KEPT_SECONDS = 24 * 3600 };

static bool write_unless_there(Arena *arena, const char *path, Bytes library) {
    Bytes present;
    if (arena_read_file(arena, path, library.size, &present) && present.size == library.size &&
        !memcmp(present.data, library.data, library.size)) {
        utimensat(AT_FDCWD, path, NULL, 0);
        return true;
    }
    return make_folders(folder_of(arena, path), 0777) && publish_file(path, &library, 1, 0755);
}

static void remove_old_versions(Arena *arena, const char *folder, const char *stem, const char *suffix) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (struct dirent *file; (file = readdir(listing));) {
        const char *version = file->d_name + strlen(stem);
        struct stat status;
        if (starts_with(file->d_name, stem) && strspn(version, "0123456789abcdef") == VERSION_DIGITS &&
            equal(version + VERSION_DIGITS, suffix) && fstatat(dirfd(listing), file->d_name, &status, 0) == 0 &&
            (double)status.st_mtime < wall_seconds() - KEPT_SECONDS)
            unlinkat(dirfd(listing), file->d_name, 0);
    }
    closedir(listing);
}

// The plain name leads to the latest version, unless PyTorch's own loader uses the folder and would take it for its
// own.
static void link_plain_name(Arena *arena, const char *folder, const char *name, const char *path) {
    const char *plain = arena_format(arena, "%s/%s", folder, name),
               *draft = arena_format(arena, "%s.%d", plain, (int)gettid());
    char current[NAME_MAX + 1] = "";
    if (readlink(plain, current, NAME_MAX) > 0 ? equal(current, base_name(path)) : errno != ENOENT) return;
    if (is_file(arena_format(arena, "%s/build.ninja", folder))) return;
    if (symlink(base_name(path), draft) == 0 && rename(draft, plain) != 0) unlink(draft);
}

const char *deliver(Task *task, const Extension *extension, Bytes library, const Key *digest) {
    Arena *arena = task->arena;
    const char *output = extension->output, *suffix = extension->is_standalone ? "" : ".so";
    const char *stem = arena_format(arena, "%s_", extension->name), *folder = extension->build_dir;
    const char *file = arena_format(arena, "%s%.*s%s", stem, VERSION_DIGITS, digest->hex, suffix);
    const char *path = output ? client_path(task, output) : arena_format(arena, "%s/%s", folder, file);
    bool is_new = !is_file(path);
    if (write_unless_there(arena, path, library)) {
        if (!output && is_new) remove_old_versions(arena, folder, stem, suffix);
        if (!output) link_plain_name(arena, folder, arena_format(arena, "%s%s", extension->name, suffix), path);
        return path;
    }
    int error = errno;
    const char *spare = arena_format(arena, "%s/%s", work_folder(task), file);
    if (!output && write_unless_there(arena, spare, library)) {
        add_notice(task, "can't write in %s (%s), so libraries go to a temporary folder", folder, strerror(error));
        return spare;
    }
    task_fail(task, KJIT_ERROR_SYSTEM, "can't write %s: %s", path, strerror(error));
    return NULL;
}
