#include "daemon/toolchain/diagnostics.h"

#include <ctype.h>
#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/support/compiler_messages.h"

enum { SHOWN_ERRORS = 3, PARSED_ERRORS = 100, WIDEST = 300 };

bool is_below_any(const char *path, Strings folders) {
    EACH(folder, folders) {
        if (path_below(path, *folder)) return true;
    }
    return false;
}

static const char *after(const char *text, const char *start) {
    return starts_with(text, start) ? text + strlen(start) : NULL;
}

// Reads "FILE:LINE:COLUMN: ...", "FILE(LINE): ..." or "... at line LINE of FILE". The message is what follows.
static Diagnostic parse_place(Arena *arena, const char *text) {
    char *end;
    const char *context = strstr(text, " at line ");
    if (context && *text == ' ' && isdigit((unsigned char)context[9])) {
        unsigned line = (unsigned)strtoul(context + 9, &end, 10);
        return (Diagnostic){.file = after(end, " of ") ? end + 4 : "", .message = "", .line = line};
    }
    const char *start = after(text, "In file included from ");
    if (!start) start = after(text + strspn(text, " "), "from ");
    if (!start && *text == ' ') return (Diagnostic){0};
    if (!start) start = text;
    for (const char *at = start; (at = strpbrk(at, ":(")); at++) {
        if (!isdigit((unsigned char)at[1])) continue;
        Diagnostic place = {.line = (unsigned)strtoul(at + 1, &end, 10)};
        if (*at == ':' && *end == ':' && isdigit((unsigned char)end[1]))
            place.column = (unsigned)strtoul(end + 1, &end, 10);
        if (*at == '(' ? !starts_with(end++, "):") : *end != ':' && *end != ',') continue;
        place.file = arena_copy(arena, start, (size_t)(at - start));
        place.message = end + 1 + strspn(end + 1, " ");
        return place;
    }
    return (Diagnostic){0};
}

static const char *error_text(const Diagnostic *place) {
    static const char *const starts[] = {"error", "fatal error", "catastrophic error"};
    for (size_t i = 0; place->file && i < COUNT(starts); i++)
        if (starts_with(place->message, starts[i]) && strstr(place->message, ": "))
            return strstr(place->message, ": ") + 2;
    return NULL;
}

static bool is_users(const Diagnostic *place, const LoggedSource *source) {
    return place->file && *place->file &&
           (equal(place->file, source->name) ||
            (*place->file != '<' && !is_below_any(place->file, source->installed_dirs)));
}

// The source line and the caret under it, which compilers print after a diagnostic's own lines.
static Strings compilers_quote(Arena *arena, Strings lines, size_t at) {
    Strings quote = {0};
    for (size_t i = at + 2; i < lines.count && i < at + 12 && !parse_place(arena, lines.items[i - 1]).file; i++) {
        const char *line = lines.items[i];
        if (!strchr(line, '^') || line[strspn(line, " \t|~^")]) continue;
        ADD(arena, &quote, lines.items[i - 1], line);
        break;
    }
    return quote;
}

static Strings own_quote(Arena *arena, const Diagnostic *place, const LoggedSource *source) {
    Strings quote = {0};
    Bytes text = source->text;
    if (!(text.data && equal(place->file, source->name)) &&
        !arena_read_file(arena, place->file, MAX_INPUT_BYTES, &text))
        return quote;
    const char *line = text.data + byte_order_mark(text.data, text.size);
    for (unsigned number = 1; line && number < place->line; number++)
        line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
    if (!line) return quote;
    size_t length = strcspn(line, "\r\n"), column = place->column ? place->column - 1 : strspn(line, " \t");
    Text caret = text_new(arena);
    text_add(&caret, "      | ");
    for (size_t i = 0; i < column && i < length; i++)
        if ((line[i] & 0xC0) != 0x80) text_add(&caret, line[i] == '\t' ? "\t" : " ");
    text_add(&caret, "^");
    ADD(arena, &quote, arena_format(arena, "%5u | %.*s", place->line, (int)length, line), caret.data);
    return quote;
}

// For an error inside an installed header, the log's nearest line about the user's code: the macro call or
// instantiation that follows it, else the instantiation or include that leads up to it.
static size_t nearest_users_line(const Diagnostic *places, size_t count, size_t error, const LoggedSource *source) {
    for (size_t i = error; i < count && (i == error || !error_text(&places[i])); i++) {
        bool explains = i == error ||
                        (places[i].file && (!*places[i].message || compiler_says(places[i].message, SAYS_CALLED_FROM)));
        if (explains && is_users(&places[i], source)) return i;
    }
    for (size_t i = error; i-- > 0;)
        if (is_users(&places[i], source)) return i;
    return error;
}

static bool is_placeless_error(const char *line) {
    return *line != ' ' && !compiler_says(line, SAYS_SUMMARY) && compiler_says(line, SAYS_FAILURE);
}

Diagnostics parse_errors(Arena *arena, const char *log, const LoggedSource *source) {
    Strings lines = strings_split(arena, replace_all(arena, log, "\r", ""), '\n');
    Diagnostic *places = NEW_ARRAY(arena, Diagnostic, lines.count);
    for (size_t i = 0; i < lines.count; i++) places[i] = parse_place(arena, lines.items[i]);
    Diagnostics errors = {0};
    for (size_t i = 0; i < lines.count && errors.count < PARSED_ERRORS; i++) {
        if (!error_text(&places[i])) continue;
        size_t anchor = nearest_users_line(places, lines.count, i, source);
        Diagnostic error = places[anchor];
        error.message = error_text(&places[i]);
        error.is_elsewhere = anchor != i;
        if (*places[anchor].message) error.quote = compilers_quote(arena, lines, anchor);
        if (error.quote.count && strstr(error.quote.items[0], "<<<")) // its columns are those of the rewritten launch
            error = (Diagnostic){error.file, error.message, error.line, .is_elsewhere = error.is_elsewhere};
        if (!error.quote.count && errors.count < 4 * (size_t)SHOWN_ERRORS)
            error.quote = own_quote(arena, &error, source);
        PUSH(arena, &errors, error);
    }
    bool found_places = errors.count;
    for (size_t i = 0; !found_places && i < lines.count && errors.count < PARSED_ERRORS; i++)
        if (is_placeless_error(lines.items[i])) PUSH(arena, &errors, (Diagnostic){.message = lines.items[i]});
    return errors;
}

static void add_line(Text *text, const char *line) {
    size_t length = strlen(line);
    while (length > WIDEST || (line[length] & 0xC0) == 0x80) length = length > WIDEST ? WIDEST : length - 1;
    text_format(text, "%s%.*s%s", text->size ? "\n" : "", (int)length, line, line[length] ? "..." : "");
}

static void add_error(Text *text, const Diagnostic *error) {
    const char *column = error->column ? arena_format(text->arena, ":%u", error->column) : "";
    if (error->file)
        text_format(text, "%s%s:%u%s: error: ", text->size ? "\n" : "", error->file, error->line, column);
    else if (text->size)
        text_add(text, "\n");
    Text rest = text_new(text->arena);
    add_line(&rest, error->message);
    EACH(line, error->quote) add_line(&rest, *line);
    text_add(text, rest.data);
}

bool is_cccl_header(const char *header) {
    return strchr(header, '/') && word_in_list(header, strcspn(header, "/"), "cub cuda thrust nv");
}

bool is_nvidias_header(const char *header) {
    return is_cccl_header(header) || starts_with(header, "cuda") || starts_with(header, "curand") ||
           starts_with(header, "cooperative_groups/") || equal(header, "mma.h");
}

const char *remedy_for_host_header(const char *header) {
    bool is_pytorchs = strchr(header, '/') && word_in_list(header, strcspn(header, "/"), "torch ATen c10 pybind11");
    return is_pytorchs ? "this compiles kernels alone: build a PyTorch extension with kjit.cpp_extension.load" : NULL;
}

// The header that a message of NVRTC, Clang or GCC says it can't find, or NULL.
static const char *missing_header(Arena *arena, const char *message) {
    if (!compiler_says(message, SAYS_MISSING_FILE)) return NULL;
    const char *quote = strpbrk(message, "\"'");
    if (quote) return arena_copy(arena, quote + 1, strcspn(quote + 1, "\"'"));
    return arena_copy(arena, message, strcspn(message, ":"));
}

json_t *diagnostic_to_json(const Diagnostic *diagnostic, const char *severity) {
    const char *file = diagnostic->file ? diagnostic->file : "";
    return json_pack("{s:o,s:i,s:i,s:s,s:o,s:s}", "file", json_lossy_string(file, strlen(file)), "line",
                     (int)diagnostic->line, "column", (int)diagnostic->column, "severity", severity, "message",
                     json_lossy_string(diagnostic->message, strlen(diagnostic->message)), "hint", "");
}

bool fail_with_log(Task *task, const char *log, const LoggedSource *source) {
    Diagnostics errors = parse_errors(task->arena, log, source);
    Text text = text_new(task->arena);
    size_t distinct = 0;
    EACH(error, errors) {
        bool same_line = error != errors.items && error->file && error[-1].file && equal(error->file, error[-1].file) &&
                         error->line == error[-1].line;
        if (!same_line && distinct++ < SHOWN_ERRORS) add_error(&text, error);
    }
    const char *header = distinct && source->remedy_for ? missing_header(task->arena, errors.items->message) : NULL;
    if (header && source->remedy_for(header)) text_format(&text, "\n%s: %s", header, source->remedy_for(header));
    if (distinct > SHOWN_ERRORS) text_format(&text, "\n(and %zu more in the log)", distinct - SHOWN_ERRORS);
    if (!distinct) {
        Strings lines = strings_split(task->arena, log, '\n');
        add_line(&text, arena_format(task->arena, "%s: the compiler failed", source->name));
        for (size_t i = 0; i < lines.count && i < 6; i++) add_line(&text, lines.items[i]);
    }
    json_t *list = arena_json(task->arena, json_array());
    EACH(error, errors) json_array_append_new(list, diagnostic_to_json(error, "error"));
    task->failure = (Failure){KJIT_ERROR_COMPILE, text.data, log, list};
    return false;
}

bool fail_at(Task *task, const LoggedSource *source, const char *file, unsigned line, unsigned column,
             const char *message) {
    return fail_with_log(task, arena_format(task->arena, "%s:%u:%u: error: %s\n", file, line, column, message), source);
}
