#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/blob.h"
#include "tests/unit/unit.h"
#include "util/clock.h"

static Key key_of_fields(const char *first, const char *second) {
    KeyBuilder key;
    key_start(&key, "test");
    key_add(&key, first);
    key_add(&key, second);
    return key_finish(&key);
}

static void fields_do_not_run_together(void **state) {
    Key keys[] = {key_of_fields("ab", "c"), key_of_fields("a", "bc"), key_of_fields("abc", ""),
                  key_of_fields("abc", NULL)};
    for (size_t i = 0; i < COUNT(keys); i++)
        for (size_t j = 0; j < i; j++) assert_string_not_equal(keys[i].hex, keys[j].hex);
}

// Laid out from docs/guarantees.md. Every later kjit must go on reading it.
static void format_1_is_read(void **state) {
    static const char summed[] = "codetext{\"inputs\":{\"roots\":[],\"files\":{}}}"
                                 "\4\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\42\0\0\0\1\0\0\0";
    XXH128_canonical_t checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(summed, sizeof summed - 1));
    Text text = text_new(&((Bench *)*state)->arena);
    text_add_bytes(&text, summed, sizeof summed - 1);
    text_add_bytes(&text, (const char *)checksum.digest, sizeof checksum.digest);
    text_add(&text, "KJITBLOB");
    Slice file = {memory_file("blob", text.data, text.size), 0, text.size};
    Blob blob;
    assert_int_equal(blob_describe(file, &blob), BLOB_OK);
    assert_true(blob_matches_checksum(file) && blob.payload_size == 4 && blob.source_size == 4);
    json_decref(blob.meta);
    close(file.fd);
}

static void each_state_of_a_header_has_its_entry(void **state) {
    Bench *bench = *state;
    store_text(bench, "k", bench_file(bench, "h", "1"), "one");
    store_text(bench, "k", bench_file(bench, "h", "2"), "two");
    assert_string_equal(find_text(bench, "k"), "two");
    bench_file(bench, "h", "1");
    assert_string_equal(find_text(bench, "k"), "one");
    bench_file(bench, "h", "3");
    assert_string_equal(find_text(bench, "k"), "none");
}

static void every_altered_byte_and_every_truncation_is_noticed(void **state) {
    Bench *bench = *state;
    store_text(bench, "k", bench_file(bench, "h", "1"), "payload");
    const char *path = blob_of(bench, "k");
    Bytes sound;
    assert_true(arena_read_file(&bench->arena, path, 1 << 20, &sound));
    for (size_t i = 0; i < sound.size; i++) {
        assert_true(write_file(path, sound.data, i));
        assert_string_equal(find_text(bench, "k"), "none");
        sound.data[i] ^= 2;
        assert_true(write_file(path, sound.data, sound.size));
        assert_string_equal(find_text(bench, "k"), "none");
        sound.data[i] ^= 2;
    }
    assert_true(write_file(path, sound.data, sound.size));
    assert_string_equal(find_text(bench, "k"), "payload");
}

static void a_large_blob_is_verified_again_once_it_changes(void **state) {
    Bench *bench = *state;
    enum { SIZE = 5 << 20 };
    store_text(bench, "k", NULL, memset(arena_alloc(&bench->arena, SIZE + 1), 'x', SIZE));
    assert_int_equal(strlen(find_text(bench, "k")), SIZE);
    usleep(20000); // past a tick of the clock that dates files
    int fd = open(blob_of(bench, "k"), O_WRONLY);
    assert_int_equal(pwrite(fd, "y", 1, SIZE / 2), 1);
    close(fd);
    assert_string_equal(find_text(bench, "k"), "none");
}

static void an_entry_outlives_its_eviction(void **state) {
    Bench *bench = *state;
    store_text(bench, "k", NULL, "payload");
    Key request = request_named("k");
    CacheEntry *entry = cache_find(bench->cache, &request, NULL);
    assert_int_equal(cache_trim(bench->cache, 0, wall_seconds() + 1).entries, 1);
    assert_string_equal(text_of_entry(bench, entry), "payload");
    assert_string_equal(find_text(bench, "k"), "none");
}

static void set_age(const char *path, int seconds) {
    struct timespec dates[] = {{0, UTIME_OMIT}, {time(NULL) - seconds, 0}};
    assert_int_equal(utimensat(AT_FDCWD, path, dates, 0), 0);
}

static void what_another_host_has_used_is_spared(void **state) {
    Bench *bench = *state;
    store_text(bench, "a", NULL, "a");
    store_text(bench, "b", NULL, "b");
    set_age(blob_of(bench, "a"), 200);
    set_age(blob_of(bench, "b"), 100);
    remove_tree(bench_path(bench, "cache/index"));
    long long bytes = statistic(bench, "bytes");
    set_age(blob_of(bench, "a"), 50);
    assert_int_equal(cache_trim(bench->cache, bytes - 1, wall_seconds()).entries, 1);
    assert_string_equal(find_text(bench, "a"), "a");
}

static void only_old_drafts_are_swept_away(void **state) {
    Bench *bench = *state;
    const char *old = bench_file(bench, "cache/blobs/00/a.tmp1", ""),
               *young = bench_file(bench, "cache/blobs/00/a.tmp2", "");
    set_age(old, 7200);
    cache_reconcile(bench->cache);
    assert_true(!is_file(old) && is_file(young));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_do_not_run_together),
        ON_BENCH(format_1_is_read),
        ON_BENCH(each_state_of_a_header_has_its_entry),
        ON_BENCH(every_altered_byte_and_every_truncation_is_noticed),
        ON_BENCH(a_large_blob_is_verified_again_once_it_changes),
        ON_BENCH(an_entry_outlives_its_eviction),
        ON_BENCH(what_another_host_has_used_is_spared),
        ON_BENCH(only_old_drafts_are_swept_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
