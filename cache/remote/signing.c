#include "cache/remote/signing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/remote/plugin.h"

static const char LABEL[] = "kjit-signing-key:", SEPARATORS[] = " ,\t\r\n";
enum { SEED_DIGITS = 2 * SEED_BYTES, MAX_KEY_FILE_BYTES = 4096 };

bool create_signing_key(const char *path, PublicKey *public_key, Problem *problem) {
    unsigned char seed[SEED_BYTES];
    Signer signer;
    char line[sizeof LABEL + SEED_DIGITS];
    if (!open_store_plugin(problem)) return false;
    int fd = getentropy(seed, sizeof seed) == 0 ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (fd < 0) return set_problem(problem, "%s", strerror(errno));
    store_plugin->derive_signer(seed, &signer);
    *public_key = signer.public_key;
    store_plugin->spell_hex(seed, sizeof seed, stpcpy(line, LABEL));
    line[sizeof line - 1] = '\n';
    bool is_written = write_all(fd, line, sizeof line) && fsync(fd) == 0;
    if (!is_written) {
        set_problem(problem, "%s", strerror(errno));
        unlink(path);
    }
    close(fd);
    return is_written;
}

// The messages leave out the path, as people put the key itself in its place by mistake.
bool read_signing_key(const char *path, Signer *signer, Problem *problem) {
    Bytes file;
    if (!open_store_plugin(problem)) return false;
    if (!read_file(path, MAX_KEY_FILE_BYTES, &file))
        return set_problem(problem, "can't read the file that KJIT_REMOTE_SIGNING_KEY names: %s",
                           errno == EINVAL ? "it is not a regular file" : strerror(errno));
    const char *text = file.data + byte_order_mark(file.data, file.size);
    unsigned char seed[SEED_BYTES];
    bool is_key =
        starts_with(text, LABEL) &&
        store_plugin->parse_hex(text + strlen(LABEL), strcspn(text + strlen(LABEL), SEPARATORS), seed, sizeof seed);
    free(file.data);
    if (!is_key)
        return set_problem(problem, "the file that KJIT_REMOTE_SIGNING_KEY names is not from `kjit cache keygen`");
    store_plugin->derive_signer(seed, signer);
    return true;
}

bool parse_trusted_keys(const char *text, TrustedKeys *trusted, Problem *problem) {
    trusted->count = 0;
    if (!open_store_plugin(problem)) return false;
    for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
        length = strcspn(text, SEPARATORS);
        if (trusted->count == MOST_TRUSTED_KEYS)
            return set_problem(problem, "KJIT_REMOTE_TRUSTED_KEYS is past the limit of %d keys", MOST_TRUSTED_KEYS);
        if (!store_plugin->parse_hex(text, length, trusted->keys[trusted->count++].bytes, sizeof(PublicKey)))
            return set_problem(problem,
                               "item %zu of KJIT_REMOTE_TRUSTED_KEYS is not a public key: give the %d digits that "
                               "`kjit cache keygen` printed",
                               trusted->count, PUBLIC_KEY_DIGITS);
    }
    return true;
}

bool is_trusted(const TrustedKeys *trusted, const PublicKey *key) {
    for (size_t i = 0; i < trusted->count; i++)
        if (is_same_key(&trusted->keys[i], key)) return true;
    return false;
}

PublicKeyText spell_public_key(const PublicKey *key) {
    PublicKeyText text;
    store_plugin->spell_hex(key->bytes, sizeof key->bytes, text.hex);
    return text;
}
