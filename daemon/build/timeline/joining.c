#include "daemon/build/timeline/joining.h"

#include <math.h>

#include "daemon/build/timeline/explanation.h"

// Each command rewrites the whole, so this bounds what it costs in a build of thousands of files.
enum { MOST_FILES = 100 };

static void add_part(json_t *sum, const json_t *part) {
    const char *stage;
    json_t *seconds;
    json_object_foreach(json_object_get(part, "stages"), stage, seconds) {
        add_to_stage(sum, stage, json_number_value(seconds));
    }
}

static void add_number(json_t *object, const char *name, double number) {
    json_object_set_new(object, name, json_real(get_number(object, name) + number));
}

static void append(json_t *whole, const json_t *part) {
    json_t *files = json_object_get(whole, "files");
    const json_t *spans = json_object_get(part, "spans"), *advice = json_object_get(part, "advice");
    double delay = get_number(part, "started") - get_number(whole, "started");
    for (size_t i = 0; i < json_array_size(spans); i++) {
        json_t *span = json_copy(json_array_get(spans, i));
        add_number(span, "start", delay);
        add_number(span, "end", delay);
        if (json_is_integer(json_object_get(span, "file")))
            json_object_set_new(span, "file",
                                json_integer(get_integer(span, "file") + (json_int_t)json_array_size(files)));
        json_array_append_new(json_object_get(whole, "spans"), span);
    }
    json_array_extend(files, json_object_get(part, "files"));
    add_part(json_object_get(whole, "setup"), json_object_get(part, "setup"));
    add_part(json_object_get(whole, "other"), json_object_get(part, "other"));
    add_number(whole, "processor_seconds", get_number(part, "processor_seconds"));
    json_object_set_new(whole, "seconds",
                        json_real(fmax(get_number(whole, "seconds"), delay + get_number(part, "seconds"))));
    json_object_set_new(whole, "file_count",
                        json_integer(get_integer(whole, "file_count") + get_integer(part, "file_count")));
    for (size_t i = 0; i < json_array_size(advice); i++)
        add_saving(whole, get_number(json_array_get(advice, i), "seconds"),
                   get_string_or(json_array_get(advice, i), "advice", ""));
}

// Its time goes to "other". The spans of no file go too, as every command adds some.
static void drop_quickest_file(json_t *whole) {
    json_t *files = json_object_get(whole, "files"), *spans = json_object_get(whole, "spans");
    size_t quickest = 0;
    for (size_t i = 1; i < json_array_size(files); i++)
        if (get_number(json_array_get(files, i), "seconds") < get_number(json_array_get(files, quickest), "seconds"))
            quickest = i;
    add_part(json_object_get(whole, "other"), json_array_get(files, quickest));
    json_array_remove(files, quickest);
    for (size_t i = json_array_size(spans); i-- > 0;) {
        json_t *span = json_array_get(spans, i);
        json_int_t file = get_integer(span, "file");
        if (!json_is_integer(json_object_get(span, "file")) || file == (json_int_t)quickest)
            json_array_remove(spans, i);
        else if (file > (json_int_t)quickest)
            json_object_set_new(span, "file", json_integer(file - 1));
    }
}

json_t *join_explanations(Arena *arena, const json_t *run, const json_t *command) {
    double started = fmin(get_number(run ? run : command, "started"), get_number(command, "started"));
    json_t *whole = new_explanation(arena, BUILD_RUN, BUILD_KINDS[BUILD_RUN], started);
    if (run) append(whole, run);
    append(whole, command);
    while (json_array_size(json_object_get(whole, "files")) > MOST_FILES) drop_quickest_file(whole);
    return whole;
}
