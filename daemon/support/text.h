// Growing text and lists of strings, in an arena.
#pragma once

#include "cache/key.h"
#include "daemon/support/arena.h"

typedef struct {
    Arena *arena;
    char *data; // always ends in a NUL
    size_t size, capacity;
} Text;

Text text_new(Arena *arena);
void text_add_bytes(Text *text, const char *data, size_t size);
void text_add(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_add_c_string(Text *text, const char *string); // as a C literal, with its quotes
static inline Bytes text_bytes(const Text *text) { return (Bytes){text->data, text->size}; }
static inline Bytes string_bytes(const char *string) { return (Bytes){(char *)string, strlen(string)}; }

typedef LIST(const char *) Strings;

#define ADD(arena, strings, ...) strings_add_all(arena, strings, (const char *[]){__VA_ARGS__, NULL})
void strings_add_all(Arena *arena, Strings *strings, const char *const *until_null);
void strings_extend(Arena *arena, Strings *strings, Strings more);
bool strings_contain(Strings strings, const char *wanted);
Strings strings_split(Arena *arena, const char *text, char separator); // leaves out empty parts
char *strings_join(Arena *arena, Strings strings, const char *separator);
Strings strings_from_json(Arena *arena, const json_t *array); // they point into the array
json_t *strings_to_json(Strings strings);
void key_add_strings(KeyBuilder *key, Strings strings);

char *replace_all(Arena *arena, const char *text, const char *old, const char *new);

// Joins a relative path to `folder`, and drops "." parts and repeated slashes. ".." stays, as links give it meaning.
char *absolute_path(Arena *arena, const char *folder, const char *path);
char *real_path(Arena *arena, const char *path);                     // with links resolved; NULL if it leads nowhere
bool is_in_folders(Arena *arena, Strings folders, const char *name); // as a file, below any of them
char *folder_of(Arena *arena, const char *path);
