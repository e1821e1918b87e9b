// The places in a preprocessed text up to which other files may have the same text: the ends of the source's includes.
#pragma once

#include "daemon/support/text.h"

typedef struct {
    size_t size, given_size; // in the text that is returned, and in that which was given
    Key key;
} Prefix;

typedef struct {
    Bytes text;
    LIST(Prefix) list; // shortest first
} Prefixes;

// The name in the line marker that the text begins with, or NULL.
const char *source_of_text(Arena *arena, Bytes text);

// The text that is returned has `new_name` for the source in its line markers: with `spares_code`, only
// in those before its own first line of code. `context` goes into each key.
Prefixes find_prefixes(Arena *arena, Bytes text, const char *new_name, bool spares_code, const Key *context);

// The daemon remembers the latest few hundred.
void note_coming(const Prefix *prefix);
bool has_come_before(const Prefix *prefix);
