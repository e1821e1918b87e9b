#include "util/strings.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && equal(text + length - end_length, end);
}

bool word_in_list(const char *word, size_t length, const char *list) {
    while (*list) {
        const char *end = strchrnul(list, ' ');
        if ((size_t)(end - list) == length && memcmp(list, word, length) == 0) return true;
        list = *end ? end + 1 : end;
    }
    return false;
}

bool starts_with_any(const char *text, const char *beginnings) {
    for (size_t length; (length = strcspn(beginnings, " ")); beginnings += length + (beginnings[length] == ' '))
        if (!strncmp(text, beginnings, length)) return true;
    return false;
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/') length--;
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

bool format_path(char *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length >= 0 && length < PATH_MAX) return true;
    errno = ENAMETOOLONG;
    return false;
}

size_t byte_order_mark(const char *text, size_t size) { return size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0; }

const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
