#include "cache/remote/seal.h"

#include <endian.h>
#include <stdint.h>
#include <stdlib.h>

#include "cache/remote/plugin.h"

static const char MAGIC[8] = {'K', 'J', 'I', 'T', 'S', 'E', 'A', 'L'};

typedef struct {
    char magic[sizeof MAGIC];
    unsigned char signature[SIGNATURE_BYTES];
    PublicKey signer;
    uint32_t format, size, frame_size;
} Head;
_Static_assert(sizeof(Head) == 116, "the head has no padding");

typedef struct {
    char bytes[sizeof MAGIC + DIGEST_BYTES + MAX_NAME_BYTES];
    size_t size;
} Statement;

static Statement statement_of(const char *name, Bytes sealed) {
    size_t start = offsetof(Head, signer), length = strnlen(name, MAX_NAME_BYTES);
    Statement statement = {.size = sizeof MAGIC + DIGEST_BYTES + length};
    unsigned char *digest = mempcpy(statement.bytes, MAGIC, sizeof MAGIC);
    store_plugin->digest((Bytes){sealed.data + start, sealed.size - start}, digest);
    memcpy(digest + DIGEST_BYTES, name, length);
    return statement;
}

bool seal(const Signer *signer, const char *name, Bytes contents, Bytes *sealed) {
    size_t room = sealed_bound(contents.size) - sizeof(Head);
    char *data = room < UINT32_MAX ? malloc(sizeof(Head) + room) : NULL;
    size_t size = data ? store_plugin->compress(contents, (Bytes){data + sizeof(Head), room}) : 0;
    if (!size) {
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
    store_plugin->sign(signer, (Bytes){statement.bytes, statement.size}, head->signature);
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
    if (!store_plugin->verify(&head->signer, (Bytes){statement.bytes, statement.size}, head->signature))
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
    Bytes frame = {sealed.data + sizeof head, sealed.size - sizeof head};
    if (data && store_plugin->decompress(frame, (Bytes){data, size})) {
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
