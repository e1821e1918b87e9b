#include "daemon/extension/check/findings.h"

#include <ctype.h>

static void add_once(Arena *arena, Strings *list, const char *format, va_list arguments) {
    const char *text = arena_vformat(arena, format, arguments);
    if (!strings_contain(*list, text)) ADD(arena, list, text);
}

void add_difference(Findings *findings, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_once(findings->arena, &findings->differences, format, arguments);
    va_end(arguments);
}

void add_note(Findings *findings, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_once(findings->arena, &findings->notes, format, arguments);
    va_end(arguments);
}

static char *escaped(Arena *arena, Bytes data) {
    Text text = text_new(arena);
    for (size_t i = 0; i < data.size; i++) {
        unsigned char byte = (unsigned char)data.data[i];
        if (byte >= ' ' && byte <= '~' && byte != '\\')
            text_add_bytes(&text, data.data + i, 1);
        else
            text_format(&text, "\\%03o", byte);
    }
    return text.data;
}

// The length of the folders, if the word that starts here is a path such as "src/ops.cu".
static size_t folders_at(const char *word) {
    const char *end = word + strcspn(word, " \"'(),:"), *slash = memrchr(word, '/', (size_t)(end - word));
    const char *dot = slash ? memrchr(slash, '.', (size_t)(end - slash)) : NULL;
    return dot && isalpha((unsigned char)dot[1]) ? (size_t)(slash + 1 - word) : 0;
}

const char *quote_data(const Findings *findings, Bytes data) {
    Arena *arena = findings->arena;
    while (data.size && !data.data[data.size - 1]) data.size--; // the terminator, and padding
    const char *at = escaped(arena, data);
    EACH(root, findings->roots) // these may hold spaces
        at = replace_all(arena, at, arena_format(arena, "%s/", escaped(arena, string_bytes(*root))), "");
    Text text = text_new(arena);
    while (*(at += folders_at(at))) {
        size_t length = strcspn(at, " \"'(),:");
        length += at[length] != '\0';
        text_add_bytes(&text, at, length);
        at += length;
    }
    return arena_format(arena, "\"%s\"", text.data);
}

const char *first_difference(Arena *arena, const char *verb, Strings ours, Strings theirs) {
    for (size_t i = 0; i < ours.count || i < theirs.count; i++) {
        const char *own = i < ours.count ? ours.items[i] : "no more";
        const char *other = i < theirs.count ? theirs.items[i] : "no more";
        if (!equal(own, other))
            return arena_format(arena, "%s %.300s where PyTorch's %s %.300s", verb, own, verb, other);
    }
    return NULL;
}
