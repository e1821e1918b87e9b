#include "cache/remote/plugin/s3_signature.h"

#include <sodium.h>
#include <time.h>

#include "util/strings.h"

typedef struct {
    unsigned char bytes[crypto_hash_sha256_BYTES];
} Digest;

typedef struct {
    char text[2 * crypto_hash_sha256_BYTES + 1];
} Hex;

static Hex spell(Digest digest) {
    Hex hex;
    sodium_bin2hex(hex.text, sizeof hex.text, digest.bytes, sizeof digest.bytes);
    return hex;
}

static Hex hash(const char *data, size_t size) {
    Digest digest;
    crypto_hash_sha256(digest.bytes, (const unsigned char *)data, size);
    return spell(digest);
}

static Digest hmac(const void *key, size_t size, const char *text) {
    Digest digest;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, size);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, strlen(text));
    crypto_auth_hmacsha256_final(&state, digest.bytes);
    return digest;
}

// The Authorization header for a request in its canonical form.
static json_t *authorise(const json_t *signer, const char *moment, const json_t *request, const char *names) {
    const char *region = get_string(signer, "region");
    char day[sizeof "20240131"] = "";
    memcpy(day, moment, sizeof day - 1);
    json_t *secret = json_sprintf("AWS4%s", get_string(signer, "secret")), *line = NULL;
    json_t *text = json_sprintf("AWS4-HMAC-SHA256\n%s\n%s/%s/s3/aws4_request\n%s", moment, day, region,
                                hash(json_string_value(request), json_string_length(request)).text);
    if (secret && text) {
        const char *rest[] = {region, "s3", "aws4_request", json_string_value(text)};
        Digest key = hmac(json_string_value(secret), json_string_length(secret), day);
        for (size_t i = 0; i < COUNT(rest); i++) key = hmac(key.bytes, sizeof key.bytes, rest[i]);
        line = json_sprintf(
            "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s/%s/s3/aws4_request, SignedHeaders=%s, Signature=%s",
            get_string(signer, "id"), day, region, names, spell(key).text);
    }
    json_decref(secret);
    json_decref(text);
    return line;
}

json_t *sign_for_s3(const json_t *signer, const char *method, const char *url, Bytes body) {
    const char *host = strstr(url, "://") + strlen("://"), *path = strchrnul(host, '/');
    const char *token = get_string(signer, "token");
    const char *names =
        token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token" : "host;x-amz-content-sha256;x-amz-date";
    char moment[sizeof "20240131T235959Z"];
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    Hex content = hash(body.data, body.size);
    json_t *lines =
        json_pack("[o,o,o]", json_sprintf("host:%.*s", (int)(path - host), host),
                  json_sprintf("x-amz-content-sha256:%s", content.text), json_sprintf("x-amz-date:%s", moment));
    if (!lines) return NULL;
    if (token) json_array_append_new(lines, json_sprintf("x-amz-security-token:%s", token));
    const char *last = string_at(lines, 3);
    json_t *request =
        json_sprintf("%s\n%s\n\n%s\n%s\n%s\n%s%s\n%s\n%s", method, path, string_at(lines, 0), string_at(lines, 1),
                     string_at(lines, 2), last ? last : "", last ? "\n" : "", names, content.text);
    if (request) json_array_append_new(lines, authorise(signer, moment, request, names));
    json_decref(request);
    return lines;
}
