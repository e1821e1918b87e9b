#include "daemon/device/file_watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "daemon/toolchain/compiler_inputs.h"
#include "daemon/toolchain/diagnostics.h"

static _Thread_local FileWatch *current;

void watch_files(FileWatch *watch) { current = watch; }

static FILE *real_fopen(const char *path, const char *mode) {
    FILE *(*next)(const char *, const char *) = (FILE * (*)(const char *, const char *)) dlsym(RTLD_NEXT, "fopen");
    return next(path, mode);
}

static FILE *open_copy(FileWatch *watch, const char *path) {
    Bytes text;
    if (!arena_read_file(watch->arena, path, MAX_INPUT_BYTES, &text)) {
        int error = errno;
        bool absent = error == ENOENT || error == ENOTDIR || error == EISDIR;
        watch->incomplete |= !absent || !inputs_add_absent(watch->inputs, path);
        errno = absent ? ENOENT : error;
        return NULL;
    }
    watch->incomplete |= !inputs_add_file(watch->inputs, path, text);
    if (watch->edit) text = watch->edit(watch->arena, text, watch->edit_context);
    size_t mark = byte_order_mark(text.data, text.size);
    int fd = memory_file("kjit-header", text.data + mark, text.size - mark);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file && fd >= 0) close(fd);
    return file;
}

// Other packages' headers in a toolkit's folder, such as cuDNN's, are tracked as the user's are.
static bool is_installed(const FileWatch *watch, const char *path) {
    return is_below_any(path, watch->installed_dirs) &&
           (counts_through_identity(path, watch->installed_dirs) || !is_file(path));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) FILE *fopen(const char *path, const char *mode) {
    FileWatch *watch = current;
    if (!watch) return real_fopen(path, mode);
    watch->saw_any = true;
    if (watch->marker && !watch->before_marker && equal(path, watch->marker))
        watch->before_marker = arena_json(watch->arena, json_deep_copy(watch->inputs));
    const char *absolute = absolute_path(watch->arena, watch->folder, path);
    bool is_users = *mode == 'r' && !is_installed(watch, absolute) && !starts_with(absolute, "/proc/") &&
                    !starts_with(absolute, "/sys/") && !(watch->marker && equal(path, watch->marker));
    return is_users ? open_copy(watch, absolute) : real_fopen(path, mode);
}
