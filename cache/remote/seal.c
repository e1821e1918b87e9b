#include "cache/remote/seal.h"

#include <endian.h>
#include <stdint.h>
#include <stdlib.h>

enum { ZSTD_LEVEL = 3 };
static const char MAGIC[8] = {'K', 'J', 'I', 'T', 'S', 'E', 'A', 'L'};

typedef struct {
    char magic[sizeof MAGIC];
    unsigned char signature[crypto_sign_BYTES];
    PublicKey signer;
    uint32_t format, size, frame_size;
} Head;
_Static_assert(sizeof(Head) == 116, "the head has no padding");

typedef struct {
    unsigned char bytes[sizeof MAGIC + crypto_generichash_BYTES + MAX_NAME_BYTES];
    size_t size;
} Statement;

static Statement statement_of(const char *name, Bytes sealed) {
    size_t start = offsetof(Head, signer), length = strnlen(name, MAX_NAME_BYTES);
    Statement statement = {.size = sizeof MAGIC + crypto_generichash_BYTES + length};
    unsigned char *digest = mempcpy(statement.bytes, MAGIC, sizeof MAGIC);
    store_api.crypto_generichash(digest, crypto_generichash_BYTES, (unsigned char *)sealed.data + start,
                                 sealed.size - start, NULL, 0);
    memcpy(digest + crypto_generichash_BYTES, name, length);
    return statement;
}

bool seal(const Signer *signer, const char *name, Bytes contents, Bytes *sealed) {
    size_t room = store_api.ZSTD_compressBound(contents.size);
    char *data = room < UINT32_MAX ? malloc(sizeof(Head) + room) : NULL;
    size_t size =
        data ? store_api.ZSTD_compress(data + sizeof(Head), room, contents.data, contents.size, ZSTD_LEVEL) : 0;
    if (!data || store_api.ZSTD_isError(size)) {
        free(data);
        return false;
    }
    Head *head = (Head *)data;
    *head = (Head){.signer = signer->public_key,
                   .format = htole32(SEAL_FORMAT),
                   .size = htole32((uint32_t)contents.size),
                   .frame_size = htole32((uint32_t)size)};
    memcpy(head->magic, MAGIC, sizeof MAGIC);
    *sealed = (Bytes){data, sizeof(Head) + size};
    Statement statement = statement_of(name, *sealed);
    store_api.crypto_sign_detached(head->signature, NULL, statement.bytes, statement.size, signer->secret);
    return true;
}

bool seal_json(const Signer *signer, const char *name, const json_t *value, Bytes *sealed) {
    char *text = json_dumps(value, JSON_COMPACT);
    bool is_sealed = text && seal(signer, name, (Bytes){text, strlen(text)}, sealed);
    free(text);
    return is_sealed;
}

static bool read_head(Bytes sealed, Head *head) {
    if (sealed.size < sizeof *head) return false;
    memcpy(head, sealed.data, sizeof *head);
    return memcmp(head->magic, MAGIC, sizeof MAGIC) == 0;
}

bool take_seal(Bytes *rest, Bytes *sealed, PublicKey *signer) {
    Head head;
    if (!read_head(*rest, &head) || le32toh(head.frame_size) > rest->size - sizeof head) return false;
    *signer = head.signer;
    *sealed = (Bytes){rest->data, sizeof head + le32toh(head.frame_size)};
    *rest = (Bytes){rest->data + sealed->size, rest->size - sealed->size};
    return true;
}

static const char *fault_of(const TrustedKeys *trusted, const char *name, Bytes sealed, size_t limit, Head *head) {
    if (!read_head(sealed, head)) return "is not signed";
    if (le32toh(head->frame_size) != sealed.size - sizeof *head) return "has been cut or added to";
    if (!is_trusted(trusted, &head->signer)) return "is signed by a key that is not trusted";
    Statement statement = statement_of(name, sealed);
    if (store_api.crypto_sign_verify_detached(head->signature, statement.bytes, statement.size, head->signer.bytes) !=
        0)
        return "has been altered or renamed";
    if (le32toh(head->format) != SEAL_FORMAT) return "is in a format that this kjit can't read";
    return le32toh(head->size) > limit ? "is past the size limit" : NULL;
}

bool unseal(const TrustedKeys *trusted, const char *name, Bytes sealed, size_t limit, Bytes *contents,
            const char **why) {
    Head head;
    if ((*why = fault_of(trusted, name, sealed, limit, &head))) return false;
    size_t size = le32toh(head.size);
    char *data = malloc(size + 1);
    if (data && store_api.ZSTD_decompress(data, size, sealed.data + sizeof head, sealed.size - sizeof head) == size) {
        *contents = (Bytes){data, size};
        return true;
    }
    free(data);
    *why = "can't be decompressed";
    return false;
}

json_t *unseal_json(const TrustedKeys *trusted, const char *name, Bytes sealed, size_t limit, const char **why) {
    Bytes text;
    if (!unseal(trusted, name, sealed, limit, &text, why)) return NULL;
    json_t *value = json_loadb(text.data, text.size, 0, NULL);
    free(text.data);
    if (!value) *why = "is not JSON";
    return value;
}
