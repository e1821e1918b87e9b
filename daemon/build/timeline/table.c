#include "daemon/build/timeline/table.h"

#include <stdlib.h>

enum { COLUMNS = 6, FIRST_NUMBER = 3, LAST_NUMBER = 4 };
static const double LEAST_SHOWN = 0.005;

typedef struct {
    const char *cells[COLUMNS];
    double seconds;
} Row;
typedef LIST(Row) Rows;

typedef struct {
    const char *name;
    double seconds;
} StageTime;

static int longest_first(const void *a, const void *b) {
    double first = ((const StageTime *)a)->seconds, second = ((const StageTime *)b)->seconds;
    return (first < second) - (first > second);
}

static int slowest_first(const void *a, const void *b) {
    double first = ((const Row *)a)->seconds, second = ((const Row *)b)->seconds;
    return (first < second) - (first > second);
}

// "cicc 2.10, host 0.40"
static const char *list_stages(Arena *arena, const json_t *part) {
    LIST(StageTime) times = {0};
    const char *name;
    json_t *seconds;
    json_object_foreach(json_object_get(part, "stages"), name, seconds) {
        if (json_number_value(seconds) >= LEAST_SHOWN)
            PUSH(arena, &times, (StageTime){name, json_number_value(seconds)});
    }
    if (times.count) qsort(times.items, times.count, sizeof *times.items, longest_first);
    Strings words = {0};
    EACH(time, times) ADD(arena, &words, arena_format(arena, "%s %.2f", time->name, time->seconds));
    return strings_join(arena, words, ", ");
}

static void add_row(Arena *arena, Rows *rows, const char *label, const json_t *part) {
    const char *waited =
        json_object_get(part, "waited") ? arena_format(arena, "%.2f s", get_number(part, "waited")) : "";
    PUSH(arena, rows,
         (Row){{label, get_string_or(part, "route", ""), get_string_or(part, "compilers", ""),
                arena_format(arena, "%.2f s", get_number(part, "seconds")), waited, list_stages(arena, part)},
               get_number(part, "seconds")});
}

static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++) count += (*text & 0xC0) != 0x80;
    return count;
}

static void print_rows(Text *text, Rows rows) {
    int widths[COLUMNS] = {0};
    bool is_used[COLUMNS] = {0}; // by more than its heading
    EACH(row, rows) {
        for (int i = 0; i < COLUMNS; i++) {
            if (characters_in(row->cells[i]) > widths[i]) widths[i] = characters_in(row->cells[i]);
            is_used[i] |= row > rows.items && *row->cells[i];
        }
    }
    EACH(row, rows) {
        for (int i = 0; i + 1 < COLUMNS; i++) {
            if (!is_used[i]) continue;
            int gap = widths[i] - characters_in(row->cells[i]);
            bool is_number = i >= FIRST_NUMBER && i <= LAST_NUMBER;
            text_format(text, "%*s%s%*s  ", is_number ? gap : 0, "", row->cells[i], is_number ? 0 : gap, "");
        }
        text_format(text, "%s\n", row->cells[COLUMNS - 1]);
    }
}

// The whole path only where two files share a name.
static const char *label_of(const json_t *files, size_t place) {
    const char *path = get_string_or(json_array_get(files, place), "path", "");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (i != place && equal(base_name(get_string_or(json_array_get(files, i), "path", "")), base_name(path)))
            return path;
    return base_name(path);
}

static void add_heading(Text *text, const json_t *explanation) {
    const char *kind = get_string(explanation, "kind"), *name = get_string(explanation, "name");
    long long count = get_integer(explanation, "file_count");
    size_t shown = json_array_size(json_object_get(explanation, "files"));
    bool is_warm = equal(kind, "warm");
    if (equal(kind, "run"))
        text_format(text, "kjit run compiled %lld file%s in", count, count == 1 ? "" : "s");
    else if (get_flag(explanation, "failed"))
        text_format(text, "%s%s failed or was cancelled after", is_warm ? "kjit " : "", name);
    else
        text_format(text, is_warm ? "kjit %s ran for" : "%s was built in", name);
    text_format(text, " %.2f s, and took %.2f s of processor time.\n", get_number(explanation, "seconds"),
                get_number(explanation, "processor_seconds"));
    if ((size_t)count > shown) text_format(text, "The %zu slowest are shown, and the rest are in (other).\n", shown);
    text_add(text, "\n");
}

const char *explanation_table(Arena *arena, const json_t *explanation) {
    const json_t *files = json_object_get(explanation, "files"), *advice = json_object_get(explanation, "advice");
    Text text = text_new(arena), reasons = text_new(arena);
    add_heading(&text, explanation);
    Rows rows = {0};
    PUSH(arena, &rows, (Row){{"file", "route", "compilers", "processor", "waited", "stages"}});
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *reason = get_string_or(json_array_get(files, i), "reason", "");
        add_row(arena, &rows, label_of(files, i), json_array_get(files, i));
        const char *line = arena_format(arena, "  %s\n", reason);
        if (*reason && !strstr(reasons.data, line)) text_add(&reasons, line);
    }
    qsort(rows.items + 1, rows.count - 1, sizeof *rows.items, slowest_first);
    const json_t *setup = json_object_get(explanation, "setup");
    if (get_number(setup, "seconds") >= LEAST_SHOWN) add_row(arena, &rows, "(set-up)", setup);
    add_row(arena, &rows, "(other)", json_object_get(explanation, "other"));
    print_rows(&text, rows);
    if (reasons.size) text_format(&text, "\nWhy some files took a slower way:\n%s", reasons.data);
    if (json_array_size(advice))
        text_add(&text, "\nWhat would help, and the most processor time that it could save:\n");
    for (size_t i = 0; i < json_array_size(advice); i++)
        text_format(&text, "%8.2f s  %s\n", get_number(json_array_get(advice, i), "seconds"),
                    get_string(json_array_get(advice, i), "advice"));
    for (char *at = text.data; *at; at++) // a file's name must not steer the terminal
        if ((unsigned char)*at < ' ' && *at != '\n') *at = ' ';
    return text.data;
}
