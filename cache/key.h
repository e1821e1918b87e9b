// Keys are XXH3-128 hashes. Each field is hashed after its length, so no two lists of fields give the same bytes.
#pragma once

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

enum { KEY_DIGITS = 32 };

typedef struct {
    char hex[KEY_DIGITS + 1];
} Key;

typedef struct {
    XXH3_state_t state;
} KeyBuilder;

void key_start(KeyBuilder *builder, const char *purpose);
void key_add_bytes(KeyBuilder *builder, const void *data, size_t size);
void key_add(KeyBuilder *builder, const char *text); // NULL differs from ""
void key_add_number(KeyBuilder *builder, long long number);
Key key_finish(const KeyBuilder *builder);
Key key_of(const void *data, size_t size);

// A stored key, cut to a key's length. Empty if `digits` is NULL.
Key key_from_digits(const char *digits);
