#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

static inline bool equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
static inline bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }
bool ends_with(const char *text, const char *end);

// Whether the word is one of those in `list`, which spaces separate.
bool word_in_list(const char *word, size_t length, const char *list);
static inline bool one_of(const char *word, const char *list) { return word_in_list(word, strlen(word), list); }

// Whether the text starts with one of these beginnings, which spaces separate.
bool starts_with_any(const char *text, const char *beginnings);

const char *base_name(const char *path);

// What follows "folder/" in `path`, or NULL when the path is elsewhere.
const char *path_below(const char *path, const char *folder);

// `out` holds PATH_MAX bytes. Fails with ENAMETOOLONG.
bool format_path(char *out, const char *format, ...) PRINTF_LIKE(2);

// Length of the UTF-8 byte order mark that the text starts with: 3 or 0.
size_t byte_order_mark(const char *text, size_t size);

// The value of an environment variable, or NULL when it is unset or empty.
const char *setting(const char *name);
