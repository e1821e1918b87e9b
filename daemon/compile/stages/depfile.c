#include "daemon/compile/stages/depfile.h"

#include "daemon/support/table.h"

typedef struct {
    Table seen;
    Strings headers;
} Headers;

// A header begins at a line such as
//
//     # 1 "/usr/include/stdio.h" 1 3 4
//
// where the 3 says that it is the system's.
static bool add_headers(Task *task, const Depfile *depfile, Bytes text, Headers *out) {
    static const char mark[] = "\n# 1 \"";
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), mark, strlen(mark)));) {
        at += strlen(mark);
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        const char *quote = line_end ? memrchr(at, '"', (size_t)(line_end - at)) : NULL;
        if (!quote || !starts_with(quote, "\" 1") || *at == '<') continue;
        if (depfile->omits_system_headers && starts_with(quote, "\" 1 3")) continue;
        const char *name = arena_copy(task->arena, at, (size_t)(quote - at));
        if (strchr(name, '\\')) return decline(task, "the name %s has escapes", name);
        if (table_get(&out->seen, name)) continue;
        table_add(task->arena, &out->seen, name);
        ADD(task->arena, &out->headers, replace_all(task->arena, name, " ", "\\ "));
    }
    return true;
}

const char *depfile_from_markers(Task *task, const Compilation *compilation, Strings preprocessed_files) {
    Headers found = {0};
    table_add(task->arena, &found.seen, compilation->source);
    EACH(path, preprocessed_files) {
        Bytes text;
        if (!map_output(task, *path, &text) || !add_headers(task, &compilation->depfile, text, &found)) return NULL;
    }
    Text rule = text_new(task->arena);
    text_format(&rule, " : %s", replace_all(task->arena, compilation->source, " ", "\\ "));
    EACH(header, found.headers) text_format(&rule, " \\\n    %s", *header);
    text_add(&rule, "\n");
    if (compilation->depfile.has_phony_targets)
        EACH(header, found.headers) text_format(&rule, "\n%s:\n", *header);
    return rule.data;
}
