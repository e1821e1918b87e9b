#include <curl/curl.h>
#include <sodium.h>
#include <zstd.h>

#include "build_id.h"
#include "cache/remote/plugin.h"

enum { ZSTD_LEVEL = 3 };

_Static_assert(DIGEST_BYTES == crypto_generichash_BYTES && SIGNATURE_BYTES == crypto_sign_BYTES &&
                   SEED_BYTES == crypto_sign_SEEDBYTES && PUBLIC_KEY_BYTES == crypto_sign_PUBLICKEYBYTES &&
                   SECRET_KEY_BYTES == crypto_sign_SECRETKEYBYTES,
               "the stored formats have libsodium's sizes");

static bool start(void) { return sodium_init() >= 0 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK; }

static void spell_hex(const unsigned char *bytes, size_t size, char *text) {
    sodium_bin2hex(text, 2 * size + 1, bytes, size);
}

static bool parse_hex(const char *text, size_t length, unsigned char *bytes, size_t size) {
    return length == 2 * size && sodium_hex2bin(bytes, size, text, length, NULL, NULL, NULL) == 0;
}

static void digest(Bytes data, unsigned char *out) {
    crypto_generichash(out, DIGEST_BYTES, (unsigned char *)data.data, data.size, NULL, 0);
}

static void derive_signer(const unsigned char *seed, Signer *signer) {
    crypto_sign_seed_keypair(signer->public_key.bytes, signer->secret, seed);
}

static void sign(const Signer *signer, Bytes message, unsigned char *signature) {
    crypto_sign_detached(signature, NULL, (unsigned char *)message.data, message.size, signer->secret);
}

static bool verify(const PublicKey *key, Bytes message, const unsigned char *signature) {
    return crypto_sign_verify_detached(signature, (unsigned char *)message.data, message.size, key->bytes) == 0;
}

static size_t compress(Bytes contents, Bytes room) {
    size_t size = ZSTD_compress(room.data, room.size, contents.data, contents.size, ZSTD_LEVEL);
    return ZSTD_isError(size) ? 0 : size;
}

static bool decompress(Bytes frame, Bytes contents) {
    return ZSTD_decompress(contents.data, contents.size, frame.data, frame.size) == contents.size;
}

__attribute__((visibility("default"))) const StorePlugin kjit_store_plugin = {
    .build_id = KJIT_BUILD_ID,
    .start = start,
    .kinds = {&REDIS_STORE, &S3_STORE, &HTTP_STORE},
    .spell_hex = spell_hex,
    .parse_hex = parse_hex,
    .digest = digest,
    .derive_signer = derive_signer,
    .sign = sign,
    .verify = verify,
    .compress = compress,
    .decompress = decompress,
};
