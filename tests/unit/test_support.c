#include <errno.h>
#include <sys/stat.h>

#include "daemon/build/request.h"
#include "daemon/support/table.h"
#include "tests/unit/unit.h"

static void paths_are_joined_and_keep_their_parent_steps(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    assert_string_equal(absolute_path(arena, "/a/", "./b//c/."), "/a/b/c");
    assert_string_equal(absolute_path(arena, "/a", "../.b"), "/a/../.b");
    assert_string_equal(absolute_path(arena, "/a", "/"), "/");
    assert_string_equal(path_below("/a/b/c", "/a/"), "b/c");
    assert_null(path_below("/ab/c", "/a"));
}

static void a_table_keeps_everything_as_it_grows(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    Table table = {0};
    for (int i = 0; i < 5000; i++) table_add(arena, &table, arena_format(arena, "%d", i % 4000));
    assert_int_equal(table.count, 4000);
    for (int i = 0; i < 5000; i++) assert_int_equal(table_get(&table, arena_format(arena, "%d", i)) != NULL, i < 4000);
}

static void text_in_any_encoding_becomes_json(void **state) {
    static const char text[] = "caf\xe9 \xc3\xa9\0\xed\xa0\x80\xf0\x9f";
    const json_t *string = arena_json(&((Bench *)*state)->arena, json_lossy_string(text, sizeof text - 1));
    assert_string_equal(json_string_value(string), "caf? \xc3\xa9??????");
}

static void sizes_are_read(void **state) {
    Task task = {.arena = &((Bench *)*state)->arena};
    static const struct {
        const char *text;
        long long bytes;
    } sizes[] = {{"0", 0}, {"12", 12}, {"2k", 2048}, {"1.5 MiB", 3 << 19}, {"10GB", 10LL << 30}, {"1T", 1LL << 40}};
    long long bytes;
    for (size_t i = 0; i < COUNT(sizes); i++)
        assert_true(parse_size(&task, "it", sizes[i].text, &bytes) && bytes == sizes[i].bytes);
    static const char *const wrong[] = {"", "G", "-1", "nan", "1e30", "5 apples"};
    for (size_t i = 0; i < COUNT(wrong); i++) assert_false(parse_size(&task, "it", wrong[i], &bytes));
}

static void only_regular_files_within_the_limit_are_read(void **state) {
    Bench *bench = *state;
    Bytes text;
    assert_int_equal(mkfifo(bench_path(bench, "fifo"), 0600), 0);
    assert_true(!read_file(bench_path(bench, "fifo"), 9, &text) && errno == EINVAL);
    assert_true(!read_file(bench->folder, 9, &text) && errno == EISDIR);
    assert_true(!read_file(bench_file(bench, "file", "four"), 3, &text) && errno == EFBIG);
    assert_true(arena_read_file(&bench->arena, bench_path(bench, "file"), 4, &text) && equal(text.data, "four"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BENCH(paths_are_joined_and_keep_their_parent_steps),
        ON_BENCH(a_table_keeps_everything_as_it_grows),
        ON_BENCH(text_in_any_encoding_becomes_json),
        ON_BENCH(sizes_are_read),
        ON_BENCH(only_regular_files_within_the_limit_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
