// The parts of libsodium, zstd, libcurl and hiredis that kjit calls. tests/service/test_store_libraries.py holds them
// against those libraries' own headers.
#pragma once

#include <stddef.h>

// clang-format off
#define SODIUM_CONSTANTS(X)                                                                                            \
    X(crypto_sign_BYTES, 64) X(crypto_sign_SEEDBYTES, 32) X(crypto_sign_PUBLICKEYBYTES, 32)                            \
    X(crypto_sign_SECRETKEYBYTES, 64) X(crypto_generichash_BYTES, 32) X(crypto_hash_sha256_BYTES, 32)

#define SODIUM_FUNCTIONS(X)                                                                                            \
    X(int, sodium_init, (void))                                                                                        \
    X(char *, sodium_bin2hex, (char *, size_t, const unsigned char *, size_t))                                         \
    X(int, sodium_hex2bin, (unsigned char *, size_t, const char *, size_t, const char *, size_t *, const char **))     \
    X(int, crypto_sign_seed_keypair, (unsigned char *, unsigned char *, const unsigned char *))                        \
    X(int, crypto_sign_detached,                                                                                       \
      (unsigned char *, unsigned long long *, const unsigned char *, unsigned long long, const unsigned char *))       \
    X(int, crypto_sign_verify_detached,                                                                                \
      (const unsigned char *, const unsigned char *, unsigned long long, const unsigned char *))                       \
    X(int, crypto_generichash,                                                                                         \
      (unsigned char *, size_t, const unsigned char *, unsigned long long, const unsigned char *, size_t))             \
    X(int, crypto_auth_hmacsha256_init, (crypto_auth_hmacsha256_state *, const unsigned char *, size_t))               \
    X(int, crypto_auth_hmacsha256_update, (crypto_auth_hmacsha256_state *, const unsigned char *, unsigned long long)) \
    X(int, crypto_auth_hmacsha256_final, (crypto_auth_hmacsha256_state *, unsigned char *))                            \
    X(int, crypto_hash_sha256, (unsigned char *, const unsigned char *, unsigned long long))

#define ZSTD_FUNCTIONS(X)                                                                                              \
    X(size_t, ZSTD_compressBound, (size_t))                                                                            \
    X(size_t, ZSTD_compress, (void *, size_t, const void *, size_t, int))                                              \
    X(size_t, ZSTD_decompress, (void *, size_t, const void *, size_t))                                                 \
    X(unsigned, ZSTD_isError, (size_t))

#define CURL_CONSTANTS(X)                                                                                              \
    X(CURL_GLOBAL_DEFAULT, 3) X(CURLE_OK, 0) X(CURLINFO_RESPONSE_CODE, 0x200002)                                       \
    X(CURLOPT_URL, 10002) X(CURLOPT_NOSIGNAL, 99) X(CURLOPT_TIMEOUT_MS, 155) X(CURLOPT_NOBODY, 44)                     \
    X(CURLOPT_CUSTOMREQUEST, 10036) X(CURLOPT_POSTFIELDS, 10015) X(CURLOPT_POSTFIELDSIZE, 60)                          \
    X(CURLOPT_HTTPHEADER, 10023) X(CURLOPT_WRITEFUNCTION, 20011) X(CURLOPT_WRITEDATA, 10001)                           \
    X(CURLOPT_USERNAME, 10173) X(CURLOPT_PASSWORD, 10174) X(CURLOPT_CAINFO, 10065)                                     \
    X(CURLOPT_SOCKOPTFUNCTION, 20148) X(CURLOPT_HEADERFUNCTION, 20079) X(CURLOPT_HEADERDATA, 10029)                    \
    X(CURLE_OPERATION_TIMEDOUT, 28) X(CURLE_PARTIAL_FILE, 18) X(CURLE_GOT_NOTHING, 52) X(CURLE_SEND_ERROR, 55)         \
    X(CURLE_RECV_ERROR, 56) X(CURLE_HTTP2, 16) X(CURLE_HTTP2_STREAM, 92) X(CURLE_SSL_CONNECT_ERROR, 35)

#define CURL_FUNCTIONS(X)                                                                                              \
    X(CURLcode, curl_global_init, (long))                                                                              \
    X(CURL *, curl_easy_init, (void))                                                                                  \
    X(void, curl_easy_reset, (CURL *))                                                                                 \
    X(void, curl_easy_cleanup, (CURL *))                                                                               \
    X(CURLcode, curl_easy_setopt, (CURL *, CURLoption, ...))                                                           \
    X(CURLcode, curl_easy_getinfo, (CURL *, CURLINFO, ...))                                                            \
    X(CURLcode, curl_easy_perform, (CURL *))                                                                           \
    X(const char *, curl_easy_strerror, (CURLcode))                                                                    \
    X(struct curl_slist *, curl_slist_append, (struct curl_slist *, const char *))                                     \
    X(void, curl_slist_free_all, (struct curl_slist *))

#define HIREDIS_CONSTANTS(X)                                                                                           \
    X(REDIS_OK, 0) X(REDIS_REPLY_STRING, 1) X(REDIS_REPLY_INTEGER, 3) X(REDIS_REPLY_NIL, 4) X(REDIS_REPLY_STATUS, 5)   \
    X(REDIS_REPLY_ERROR, 6)

#define HIREDIS_FUNCTIONS(X)                                                                                           \
    X(redisContext *, redisConnectFd, (int))                                                                           \
    X(void, redisFree, (redisContext *))                                                                               \
    X(int, redisAppendCommand, (redisContext *, const char *, ...))                                                    \
    X(int, redisBufferWrite, (redisContext *, int *))                                                                  \
    X(int, redisBufferRead, (redisContext *))                                                                          \
    X(int, redisGetReplyFromReader, (redisContext *, void **))                                                         \
    X(void, freeReplyObject, (void *))
// clang-format on

// How redisReply starts before hiredis 1.0, and from then on.
typedef struct {
    int type;
    long long integer;
    size_t len;
    char *str;
} RedisReply0;

typedef struct {
    int type;
    long long integer;
    double dval;
    size_t len;
    char *str;
} RedisReply1;

typedef struct {
    unsigned long long words[26];
} HmacState;

#ifndef KJIT_VENDOR_TYPES
typedef HmacState crypto_auth_hmacsha256_state;
typedef void CURL;
typedef unsigned CURLcode, CURLoption, CURLINFO;
struct curl_slist;
typedef struct redisContext redisContext;
#define LIBRARY_ENUMERATOR(name, value) name = (value),
enum { SODIUM_CONSTANTS(LIBRARY_ENUMERATOR) CURL_CONSTANTS(LIBRARY_ENUMERATOR) HIREDIS_CONSTANTS(LIBRARY_ENUMERATOR) };
#endif
