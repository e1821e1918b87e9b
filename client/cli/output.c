#include "client/cli/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/clock.h"

enum { MOST_COLUMNS = 12, SHORT_KEY_DIGITS = 12 };

static void write_bytes(FILE *out, double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++) bytes /= 1024;
    fprintf(out, "%.*f %s", unit > 0, bytes, units[unit]);
}

static void write_duration(FILE *out, double seconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"days", 86400}, {"h", 3600}, {"min", 60}, {"s", 1}};
    for (size_t i = 0; i < COUNT(units); i++) {
        if (seconds < units[i].seconds) continue;
        fprintf(out, "%.1f %s", seconds / units[i].seconds, units[i].name);
        return;
    }
    fprintf(out, "%.0f ms", seconds > 0 ? seconds * 1000 : 0);
}

static void write_text(FILE *out, const char *text, bool keeps_layout) {
    for (const char *c = text; *c; c++)
        fputc((unsigned char)*c >= ' ' || (keeps_layout && (*c == '\n' || *c == '\t')) ? *c : ' ', out);
}

void print_text(const char *text, bool keeps_layout) { write_text(stdout, text, keeps_layout); }

static void write_plain(FILE *out, const json_t *value) {
    if (json_is_string(value)) write_text(out, json_string_value(value), false);
    if (json_is_boolean(value)) fputs(json_is_true(value) ? "yes" : "no", out);
    if (json_is_number(value)) fprintf(out, "%.15g", json_number_value(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (i) fputs(", ", out);
        write_plain(out, json_array_get(value, i));
    }
}

// The caller frees the text.
static char *format_field(const json_t *object, const Field *field) {
    const json_t *value = json_object_get(object, field->member);
    double number = json_number_value(value);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) exit(complain("out of memory"));
    switch (value && !json_is_null(value) ? field->format : AS_IS) {
    case AS_IS: write_plain(out, value); break;
    case AS_BYTES: write_bytes(out, number); break;
    case AS_SECONDS: write_duration(out, number); break;
    case AS_PERCENT: fprintf(out, "%.1f%%", 100 * number); break;
    case AS_SHORT_KEY: fprintf(out, "%.*s", SHORT_KEY_DIGITS, get_string_or(object, field->member, "")); break;
    case AS_AGE:
        write_duration(out, wall_seconds() - number);
        fputs(" ago", out);
        break;
    }
    if (fclose(out) != 0) exit(complain("out of memory"));
    return text;
}

static int wider(int width, const char *text) { return (int)strlen(text) > width ? (int)strlen(text) : width; }

void print_fields(const json_t *object, const Field *fields) {
    int width = 0;
    for (const Field *field = fields; field->member; field++) width = wider(width, field->label);
    for (const Field *field = fields; field->member; field++) {
        char *text = format_field(object, field);
        if (*text) printf("%-*s  %s\n", width, field->label, text);
        free(text);
    }
}

static void print_cell(const Field *field, int width, const char *text) {
    if (field[1].member)
        printf("%-*s  ", width, text);
    else
        puts(text);
}

void print_table(const json_t *objects, const Field *fields) {
    int widths[MOST_COLUMNS] = {0};
    for (size_t column = 0; fields[column].member; column++) {
        widths[column] = wider(0, fields[column].label);
        for (size_t row = 0; row < json_array_size(objects); row++) {
            char *text = format_field(json_array_get(objects, row), &fields[column]);
            widths[column] = wider(widths[column], text);
            free(text);
        }
        print_cell(&fields[column], widths[column], fields[column].label);
    }
    for (size_t row = 0; row < json_array_size(objects); row++) {
        for (size_t column = 0; fields[column].member; column++) {
            char *text = format_field(json_array_get(objects, row), &fields[column]);
            print_cell(&fields[column], widths[column], text);
            free(text);
        }
    }
}

static void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
}

int complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("kjit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return EXIT_FAILURE;
}

int report_failure(const Invocation *call) {
    const char *message = kjit_error_message();
    if (call->json) {
        json_t *failure =
            json_pack("{s:{s:o,s:s,s:o?}}", "error", "message", json_lossy_string(message, strlen(message)), "log",
                      kjit_error_log(), "diagnostics", json_loads(kjit_error_diagnostics(), 0, NULL));
        print_json(failure);
        json_decref(failure);
    }
    if (!*kjit_error_log()) return complain("%s", message);
    fprintf(stderr, "%s\n", message); // a compiler's message starts with its file and line, as editors expect
    return EXIT_FAILURE;
}

json_t *ask_daemon(const Invocation *call, json_t *request) {
    char *question = json_dumps(request, JSON_COMPACT), *answer = NULL;
    json_decref(request);
    if (!question)
        complain("an argument is not valid UTF-8");
    else if (kjit_request(question, &answer) != KJIT_OK)
        report_failure(call);
    json_t *reply = answer ? json_loads(answer, 0, NULL) : NULL;
    json_object_del(reply, "notices");
    free(question);
    free(answer);
    return reply;
}

int report(const Invocation *call, json_t *result, void (*for_people)(const json_t *result)) {
    if (!result) return EXIT_FAILURE;
    if (call->json)
        print_json(result);
    else
        for_people(result);
    json_decref(result);
    return EXIT_SUCCESS;
}
