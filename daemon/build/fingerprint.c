#include "daemon/build/fingerprint.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"

enum { PIECE_BYTES = 32 << 10, SAMPLES = 32, SMALL_BYTES = SAMPLES * PIECE_BYTES };

// Some file systems count whole seconds, so a file that has just changed may change again and keep its date.
enum { SETTLING_SECONDS = 2 };

static Cache *notes;

void keep_fingerprints_in(Cache *cache) { notes = cache; }

static void add_pieces(KeyBuilder *key, int fd, off_t size, off_t stride) {
    char piece[PIECE_BYTES];
    for (off_t offset = 0; offset < size; offset += stride) {
        ssize_t got = pread(fd, piece, sizeof piece, offset);
        if (got > 0) key_add_bytes(key, piece, (size_t)got);
    }
}

// A change while the file is read gives it another date, and so the note is never found again.
static Key digest_of(int fd, const char *path, const struct stat *file) {
    KeyBuilder key;
    key_start(&key, "digest of a file");
    key_add(&key, path);
    long long facts[] = {(long long)file->st_ino, file->st_size, file->st_ctim.tv_sec, file->st_ctim.tv_nsec};
    key_add_bytes(&key, facts, sizeof facts);
    Key question = key_finish(&key);
    char *noted = notes ? cache_note(notes, question.hex) : NULL;
    Key digest = key_from_digits(noted);
    free(noted);
    if (*digest.hex) return digest;

    bool is_settled = wall_seconds() - seconds_of(file->st_ctim) > SETTLING_SECONDS;
    key_start(&key, "contents");
    add_pieces(&key, fd, file->st_size, PIECE_BYTES);
    digest = key_finish(&key);
    if (notes && is_settled) cache_set_note(notes, question.hex, digest.hex);
    return digest;
}

static void add_file(KeyBuilder *key, const char *path, bool is_sampled) {
    struct stat file = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    key_add_number(key, fd >= 0 && fstat(fd, &file) == 0 ? file.st_size : -1);
    if (fd < 0) return;
    if (file.st_size <= SMALL_BYTES)
        add_pieces(key, fd, file.st_size, PIECE_BYTES);
    else if (is_sampled)
        add_pieces(key, fd, file.st_size, file.st_size / SAMPLES);
    else
        key_add(key, digest_of(fd, path, &file).hex);
    close(fd);
}

void key_add_fingerprint(KeyBuilder *key, const char *path) { add_file(key, path, false); }
void key_add_sample(KeyBuilder *key, const char *path) { add_file(key, path, true); }
