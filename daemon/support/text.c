#include "daemon/support/text.h"

#include <stdlib.h>

Text text_new(Arena *arena) { return (Text){arena, arena_alloc(arena, 64), 0, 64}; }

void text_add_bytes(Text *text, const char *data, size_t size) {
    if (text->size + size >= text->capacity) {
        text->capacity = 2 * (text->size + size) + 1;
        text->data = memcpy(arena_alloc(text->arena, text->capacity), text->data, text->size);
    }
    if (size) memcpy(text->data + text->size, data, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void text_add(Text *text, const char *string) { text_add_bytes(text, string, strlen(string)); }

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_add(text, arena_vformat(text->arena, format, arguments));
    va_end(arguments);
}

void text_add_c_string(Text *text, const char *string) {
    text_add(text, "\"");
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_format(text, "\\%c", *c);
        else if ((unsigned char)*c < ' ')
            text_format(text, "\\%03o", *c);
        else
            text_add_bytes(text, c, 1);
    }
    text_add(text, "\"");
}

void strings_add_all(Arena *arena, Strings *strings, const char *const *until_null) {
    while (*until_null) PUSH(arena, strings, *until_null++);
}

void strings_extend(Arena *arena, Strings *strings, Strings more) {
    EACH(string, more) PUSH(arena, strings, *string);
}

bool strings_contain(Strings strings, const char *wanted) {
    EACH(string, strings) {
        if (equal(*string, wanted)) return true;
    }
    return false;
}

Strings strings_split(Arena *arena, const char *text, char separator) {
    Strings parts = {0};
    while (text && *text) {
        const char *end = strchrnul(text, separator);
        if (end > text) PUSH(arena, &parts, arena_copy(arena, text, (size_t)(end - text)));
        text = *end ? end + 1 : end;
    }
    return parts;
}

char *strings_join(Arena *arena, Strings strings, const char *separator) {
    Text text = text_new(arena);
    EACH(string, strings) {
        if (string != strings.items) text_add(&text, separator);
        text_add(&text, *string);
    }
    return text.data;
}

Strings strings_from_json(Arena *arena, const json_t *array) {
    Strings strings = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        if (string_at(array, i)) PUSH(arena, &strings, string_at(array, i));
    return strings;
}

json_t *strings_to_json(Strings strings) {
    json_t *array = json_array();
    EACH(string, strings) json_array_append_new(array, json_lossy_string(*string, strlen(*string)));
    return array;
}

void key_add_strings(KeyBuilder *key, Strings strings) {
    key_add_number(key, (long long)strings.count);
    EACH(string, strings) key_add(key, *string);
}

char *replace_all(Arena *arena, const char *text, const char *old, const char *new) {
    Text result = text_new(arena);
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
        text_add_bytes(&result, text, (size_t)(found - text));
        text_add(&result, new);
    }
    text_add(&result, text);
    return result.data;
}

char *real_path(Arena *arena, const char *path) { return arena_own(arena, free, realpath(path, NULL)); }

char *absolute_path(Arena *arena, const char *folder, const char *path) {
    char *joined = arena_format(arena, "%s/%s", *path == '/' ? "" : folder, path), *out = joined;
    for (const char *in = joined; *in; in++) {
        bool after_slash = out > joined && out[-1] == '/';
        if (!after_slash || !(*in == '/' || (*in == '.' && (in[1] == '/' || !in[1])))) *out++ = *in;
    }
    if (out > joined + 1 && out[-1] == '/') out--;
    *out = '\0';
    return joined;
}

char *folder_of(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? arena_copy(arena, ".", 1) : arena_copy(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

bool is_in_folders(Arena *arena, Strings folders, const char *name) {
    EACH(folder, folders) {
        if (is_file(absolute_path(arena, *folder, name))) return true;
    }
    return false;
}
