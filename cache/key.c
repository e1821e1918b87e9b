#include "cache/key.h"

#include <stdio.h>
#include <string.h>

static Key spell(XXH128_hash_t hash) {
    Key key;
    snprintf(key.hex, sizeof key.hex, "%016llx%016llx", (unsigned long long)hash.high64,
             (unsigned long long)hash.low64);
    return key;
}

void key_start(KeyBuilder *builder, const char *purpose) {
    XXH3_INITSTATE(&builder->state);
    XXH3_128bits_reset(&builder->state);
    key_add(builder, purpose);
}

void key_add_number(KeyBuilder *builder, long long number) {
    XXH3_128bits_update(&builder->state, &number, sizeof number);
}

void key_add_bytes(KeyBuilder *builder, const void *data, size_t size) {
    key_add_number(builder, (long long)size);
    XXH3_128bits_update(&builder->state, data, size);
}

void key_add(KeyBuilder *builder, const char *text) {
    if (text)
        key_add_bytes(builder, text, strlen(text));
    else
        key_add_number(builder, -1);
}

Key key_finish(const KeyBuilder *builder) { return spell(XXH3_128bits_digest(&builder->state)); }

Key key_of(const void *data, size_t size) { return spell(XXH3_128bits(data, size)); }

Key key_from_digits(const char *digits) {
    Key key;
    snprintf(key.hex, sizeof key.hex, "%s", digits ? digits : "");
    return key;
}
