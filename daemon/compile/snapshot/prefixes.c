#include "daemon/compile/snapshot/prefixes.h"

#include <pthread.h>

enum { REMEMBERED_PREFIXES = 512 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Key recent[REMEMBERED_PREFIXES];
static size_t noted;

static const char DIGITS[] = "0123456789";

// The opening quote in a line such as # 12 "kernel.cu" 2, or NULL for any other line.
static const char *quote_of_marker(const char *line) {
    size_t digits = starts_with(line, "# ") ? strspn(line + 2, DIGITS) : 0;
    return digits && starts_with(line + 2 + digits, " \"") ? line + 3 + digits : NULL;
}

static const char *next_line(const char *at) {
    const char *end = strchrnul(at, '\n');
    return *end ? end + 1 : end;
}

const char *source_of_text(Arena *arena, Bytes text) {
    const char *quote = strlen(text.data) == text.size ? quote_of_marker(text.data) : NULL;
    return quote ? arena_copy(arena, quote + 1, strcspn(quote + 1, "\"\n")) : NULL;
}

static bool is_before_code(const char *marker) {
    const char *next = next_line(marker);
    return !quote_of_marker(next + strspn(next, " \t\r\n"));
}

Prefixes find_prefixes(Arena *arena, Bytes text, const char *new_name, bool spares_code, const Key *context) {
    Prefixes prefixes = {0};
    const char *source = source_of_text(arena, text), *quoted = arena_format(arena, "\"%s\"", source),
               *copied = text.data;
    Text renamed = text_new(arena);
    KeyBuilder key;
    key_start(&key, context->hex);
    size_t keyed = 0;
    bool is_in_source = true;
    for (const char *line = text.data; *line; line = next_line(line)) {
        const char *quote = quote_of_marker(line);
        if (!quote) continue;
        bool was_in_source = is_in_source;
        is_in_source = starts_with(quote, quoted);
        if (!is_in_source) continue;
        text_add_bytes(&renamed, copied, (size_t)(line - copied));
        if (!was_in_source) {
            key_add_bytes(&key, renamed.data + keyed, renamed.size - keyed);
            keyed = renamed.size;
            PUSH(arena, &prefixes.list,
                 (Prefix){.size = keyed, .given_size = (size_t)(line - text.data), .key = key_finish(&key)});
        }
        if (spares_code && is_before_code(line)) new_name = source;
        text_format(&renamed, "%.*s\"%s\"", (int)(quote - line), line, new_name);
        copied = quote + strlen(quoted);
    }
    text_add(&renamed, copied);
    prefixes.text = text_bytes(&renamed);
    return prefixes;
}

void note_coming(const Prefix *prefix) {
    pthread_mutex_lock(&lock);
    recent[noted++ % COUNT(recent)] = prefix->key;
    pthread_mutex_unlock(&lock);
}

bool has_come_before(const Prefix *prefix) {
    bool is_known = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT(recent); i++) is_known |= equal(recent[i].hex, prefix->key.hex);
    pthread_mutex_unlock(&lock);
    return is_known;
}
