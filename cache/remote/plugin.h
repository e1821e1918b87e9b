// All that needs libcurl, hiredis, libsodium or zstd is in plugin/, which is linked with them as lib/kjit/stores.so.
// The daemon opens it when a store first needs it, so kjit builds, starts and runs without those libraries otherwise.
#pragma once

#include "cache/remote/store_kind.h"

enum { DIGEST_BYTES = 32, SIGNATURE_BYTES = 64 };

typedef struct {
    const char *build_id; // stays first: the rest may differ between builds
    bool (*start)(void);
    const StoreKind *kinds[3];

    void (*spell_hex)(const unsigned char *bytes, size_t size, char *text);
    bool (*parse_hex)(const char *text, size_t length, unsigned char *bytes, size_t size); // of just that size

    // BLAKE2b-256 and Ed25519.
    void (*digest)(Bytes data, unsigned char *digest);
    void (*derive_signer)(const unsigned char *seed, Signer *signer);
    void (*sign)(const Signer *signer, Bytes message, unsigned char *signature);
    bool (*verify)(const PublicKey *key, Bytes message, const unsigned char *signature);

    // zstd. `compress` gives the size of the frame, or 0; `decompress` must fill `contents` exactly.
    size_t (*compress)(Bytes contents, Bytes room);
    bool (*decompress)(Bytes frame, Bytes contents);
} StorePlugin;

// After this, `store_plugin` may be used from any thread.
bool open_store_plugin(Problem *problem);
extern const StorePlugin *store_plugin;
