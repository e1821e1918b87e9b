#include "daemon/lazy/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/support/table.h"

// One write, so that the lines of several processes don't mix.
void record_use(Task *task, const Use *use) {
    Arena *arena = task->arena;
    const char *path = client_path(task, client_variable(task, "KJIT_RECORD"));
    const json_t *object = arena_json(arena, allocated(json_pack("{s:s,s:s,s:o}", "file", use->file, "symbol",
                                                                 use->symbol, "gpus", strings_to_json(use->gpus))));
    const char *line =
        arena_format(arena, "%s\n", (char *)arena_own(arena, free, allocated(json_dumps(object, JSON_COMPACT))));
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd < 0 || !write_all(fd, line, strlen(line)))
        add_notice(task, "can't add to KJIT_RECORD, %s: %s", path, strerror(errno));
    if (fd >= 0) close(fd);
}

// A split file's lines name none.
static bool are_gpus(Strings names) {
    EACH(name, names) {
        if (!starts_with(*name, "sm_")) return false;
    }
    return true;
}

bool read_uses(Task *task, const char *path, Uses *out) {
    Arena *arena = task->arena;
    Bytes text;
    if (!arena_read_file(arena, client_path(task, path), MAX_PAYLOAD_BYTES, &text))
        return task_fail(task, KJIT_ERROR_NOT_FOUND, "can't read %s: %s", path, strerror(errno));
    Table seen = {0};
    char *rest = text.data + byte_order_mark(text.data, text.size);
    int number = 1;
    for (const char *line; (line = strsep(&rest, "\n")); number++) {
        if (!line[strspn(line, " \t\r")] || table_get(&seen, line)) continue;
        table_add(arena, &seen, line);
        const json_t *object = arena_json(arena, json_loads(line, 0, NULL));
        Use use = {.file = get_string(object, "file"),
                   .symbol = get_string(object, "symbol"),
                   .gpus = strings_from_json(arena, json_object_get(object, "gpus"))};
        if (!use.file || !use.symbol || !are_gpus(use.gpus))
            return task_fail(task, KJIT_ERROR_REQUEST, "%s:%d: this is no line that KJIT_RECORD writes", path, number);
        PUSH(arena, out, use);
    }
    return true;
}
