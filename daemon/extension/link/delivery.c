#include "daemon/extension/link/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/old_versions.h"

static bool write_unless_there(Arena *arena, const char *path, Bytes library) {
    Bytes present;
    if (arena_read_file(arena, path, library.size, &present) && present.size == library.size &&
        !memcmp(present.data, library.data, library.size)) {
        utimensat(AT_FDCWD, path, NULL, 0);
        return true;
    }
    return make_folders(folder_of(arena, path), 0777) && publish_file(path, &library, 1, 0755);
}

// The plain name leads to the latest version, unless PyTorch's own loader uses the folder and would take it for its
// own. Returns whether the folder may now have another old version.
static bool link_plain_name(Arena *arena, const char *plain, const char *path, bool is_new) {
    char current[NAME_MAX + 1] = "";
    bool is_link = readlink(plain, current, NAME_MAX) > 0, is_free = is_link || errno == ENOENT;
    if (equal(current, base_name(path))) return false;
    if (!is_free || is_file(arena_format(arena, "%s/build.ninja", folder_of(arena, path)))) return is_new;
    const char *draft = arena_format(arena, "%s.%d", plain, (int)gettid());
    if (symlink(base_name(path), draft) == 0 && rename(draft, plain) != 0) unlink(draft);
    return is_link;
}

static void make_latest(Task *task, const char *plain, const char *path, bool is_new) {
    if (!link_plain_name(task->arena, plain, path, is_new)) return;
    cache_note_old_versions(task->request->service->cache, path);
    task->request->has_stored = true; // so the size limit is applied
}

const char *deliver(Task *task, const Extension *extension, Bytes library, const Key *digest) {
    Arena *arena = task->arena;
    const char *output = extension->output, *suffix = extension->project.is_standalone ? "" : ".so";
    const char *folder = extension->build_dir, *plain = arena_format(arena, "%s%s", extension->project.name, suffix);
    const char *file = arena_format(arena, "%s_%.*s%s", extension->project.name, VERSION_DIGITS, digest->hex, suffix);
    const char *path = output ? client_path(task, output) : arena_format(arena, "%s/%s", folder, file);
    bool is_new = !is_file(path);
    if (write_unless_there(arena, path, library)) {
        if (!output) make_latest(task, arena_format(arena, "%s/%s", folder, plain), path, is_new);
        return path;
    }
    int error = errno;
    const char *spare = arena_format(arena, "%s/%s", work_folder(task), file);
    if (!output && write_unless_there(arena, spare, library)) {
        make_latest(task, arena_format(arena, "%s/%s", folder_of(arena, spare), plain), spare, true);
        add_notice(task, "can't write in %s (%s), so libraries go to a temporary folder", folder, strerror(error));
        return spare;
    }
    task_fail(task, KJIT_ERROR_SYSTEM, "can't write %s: %s", path, strerror(error));
    return NULL;
}

bool deliver_again(Task *task, const char *path, Bytes library) {
    if (!write_unless_there(task->arena, path, library))
        return task_fail(task, KJIT_ERROR_SYSTEM, "can't write %s: %s", path, strerror(errno));
    if (is_old_version(path)) cache_note_old_versions(task->request->service->cache, path);
    return true;
}
