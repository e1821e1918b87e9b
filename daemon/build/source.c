#include "daemon/build/source.h"

#include <errno.h>

static bool fail_as_too_large(Task *task, const char *name) {
    return task_fail(task, KJIT_ERROR_REQUEST, "%s is past the limit of %d MiB for a source", name,
                     MAX_SOURCE_BYTES >> 20);
}

bool clean_source(Task *task, const char *name, Bytes *text) {
    if (text->size > MAX_SOURCE_BYTES) return fail_as_too_large(task, name);
    if (memchr(text->data, '\0', text->size))
        return task_fail(task, KJIT_ERROR_COMPILE,
                         "%s holds a NUL byte, so it is not text; if it is UTF-16, save it as UTF-8", name);
    const char *start = text->data + byte_order_mark(text->data, text->size);
    if (strchr(start, '\r'))
        start = replace_all(task->arena, replace_all(task->arena, start, "\r\n", "\n"), "\r", "\n");
    *text = string_bytes(start);
    return true;
}

bool read_source(Task *task, const char *path, Bytes *text) {
    if (arena_read_file(task->arena, path, MAX_SOURCE_BYTES, text)) return clean_source(task, path, text);
    if (errno == EFBIG) return fail_as_too_large(task, path);
    return task_fail(task, KJIT_ERROR_REQUEST, "can't read %s: %s", path,
                     errno == EINVAL ? "it is not a regular file" : strerror(errno));
}
