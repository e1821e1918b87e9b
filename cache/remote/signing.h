// Ed25519 keys as people hold them. A public key is 64 hexadecimal digits. A signing key is a file of one line:
// "kjit-signing-key:" and the 64 digits of its seed.
#pragma once

#include "cache/remote/problem.h"

enum { SEED_BYTES = 32, PUBLIC_KEY_BYTES = 32, SECRET_KEY_BYTES = 64 };
enum { MOST_TRUSTED_KEYS = 64, PUBLIC_KEY_DIGITS = 2 * PUBLIC_KEY_BYTES };

typedef struct {
    unsigned char bytes[PUBLIC_KEY_BYTES];
} PublicKey;

typedef struct {
    char hex[PUBLIC_KEY_DIGITS + 1];
} PublicKeyText;

typedef struct {
    PublicKey public_key;
    unsigned char secret[SECRET_KEY_BYTES];
} Signer;

typedef struct {
    PublicKey keys[MOST_TRUSTED_KEYS];
    size_t count;
} TrustedKeys;

// Writes a new file that only its owner can read, and never replaces one.
bool create_signing_key(const char *path, PublicKey *public_key, Problem *problem);
bool read_signing_key(const char *path, Signer *signer, Problem *problem);

// White space or commas separate them.
bool parse_trusted_keys(const char *text, TrustedKeys *trusted, Problem *problem);
bool is_trusted(const TrustedKeys *trusted, const PublicKey *key);

PublicKeyText spell_public_key(const PublicKey *key);
static inline bool is_same_key(const PublicKey *a, const PublicKey *b) { return memcmp(a, b, sizeof *a) == 0; }
