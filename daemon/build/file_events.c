#include "daemon/build/file_events.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "daemon/support/text.h"

enum { ENTRY_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_MASK_ADD };

static int events = -1;

static bool watch_the_way_to(Arena *arena, const char *path) {
    for (const char *end = path + 1;; end = strchrnul(end + 1, '/')) {
        uint32_t mask = *end ? ENTRY_EVENTS : ENTRY_EVENTS | IN_MODIFY | IN_ATTRIB;
        if (inotify_add_watch(events, arena_copy(arena, path, (size_t)(end - path)), mask) < 0)
            return errno == ENOENT || errno == ENOTDIR;
        if (!*end) return true;
    }
}

bool watch_for_changes(Arena *arena, const json_t *paths) {
    if (events < 0) events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    bool watched = events >= 0;
    for (size_t i = 0; watched && string_at(paths, i); i++) {
        const char *path = string_at(paths, i), *real = real_path(arena, path);
        watched = *path == '/' && watch_the_way_to(arena, path) &&
                  (!real || equal(real, path) || watch_the_way_to(arena, real));
    }
    return watched;
}

unsigned long changes_so_far(void) {
    static unsigned long changes;
    for (char batch[4096]; events >= 0 && read(events, batch, sizeof batch) > 0;) changes++;
    return changes;
}
