#include "daemon/syntax/printer.h"

enum { MAX_BLANK_LINES = 200 };

void printer_start(Printer *printer, Arena *arena) {
    *printer = (Printer){.text = text_new(arena)};
    key_start(&printer->shape, "printed source");
}

static void new_line(Printer *printer) {
    text_add(&printer->text, "\n");
    printer->line++;
    printer->line_start = printer->text.size;
    printer->previous = NULL;
}

static void end_line(Printer *printer) {
    if (printer->text.size > printer->line_start) new_line(printer);
}

static void hash_file(Printer *printer, const char *file) {
    size_t root = 0;
    while (root < printer->roots.count && !path_below(file, printer->roots.items[root])) root++;
    key_add_number(&printer->shape, (long long)root);
    key_add(&printer->shape, root < printer->roots.count ? path_below(file, printer->roots.items[root]) : file);
}

// A token from an earlier line, such as a macro's argument, stays on the current one.
static void move_to(Printer *printer, const Token *place) {
    bool same_file = printer->file && (printer->file == place->file || equal(printer->file, place->file));
    bool ahead = !printer->previous || (place->flags & STARTS_LINE);
    if (!same_file || place->line > printer->line + MAX_BLANK_LINES || (ahead && place->line < printer->line)) {
        end_line(printer);
        text_format(&printer->text, printer->uses_line_markers ? "# %u " : "#line %u ", place->line);
        text_add_c_string(&printer->text, place->file);
        new_line(printer);
        printer->line = place->line;
    }
    if (!same_file) hash_file(printer, place->file);
    printer->file = place->file;
    while (printer->line < place->line) new_line(printer);
    while (printer->text.size - printer->line_start < place->column &&
           (!printer->previous || (place->flags & AFTER_SPACE)))
        text_add(&printer->text, " ");
}

static void add(Printer *printer, const char *text, size_t length) {
    text_add_bytes(&printer->text, text, length);
    key_add_bytes(&printer->shape, text, length);
    for (size_t i = 0; i < length; i++) printer->line += text[i] == '\n';
}

static void print_directive(Printer *printer, const Token *token) {
    end_line(printer);
    move_to(printer, token);
    if (token->kind == TOKEN_INCLUDE) add(printer, "#include <", 10);
    add(printer, token->text, token->length);
    if (token->kind == TOKEN_INCLUDE) add(printer, ">", 1);
    new_line(printer);
}

static long long *lines_skipped(Printer *printer, const char *file) {
    EACH(gaps, printer->gaps) {
        if (gaps->file == file) return &gaps->lines;
    }
    PUSH(printer->text.arena, &printer->gaps, (Gaps){file, 0});
    return &printer->gaps.items[printer->gaps.count - 1].lines;
}

void print_token(Printer *printer, const Token *token) {
    if (token->kind == TOKEN_GAP && !printer->hashes_places) *lines_skipped(printer, token->file) += token->gap_lines;
    if ((token->flags & UNPRINTED) || token->kind == TOKEN_GAP) return;
    if (is_directive(token)) {
        print_directive(printer, token);
        return;
    }
    move_to(printer, token);
    bool spaced = printer->previous && needs_space(printer->previous, token);
    if (spaced && printer->text.data[printer->text.size - 1] != ' ') text_add(&printer->text, " ");
    key_add_number(&printer->shape, 2 * (token->line - *lines_skipped(printer, token->file)) + spaced);
    if (printer->hashes_places) key_add_number(&printer->shape, (long long)(printer->text.size - printer->line_start));
    add(printer, token->text, token->length);
    printer->previous = token;
}

void print_tokens(Printer *printer, const Token *begin, const Token *end) {
    for (const Token *token = begin; token < end; token++) print_token(printer, token);
}

void print_code(Printer *printer, const char *code) {
    static const Token inserted = {.text = " ", .length = 1, .kind = TOKEN_PUNCTUATOR};
    text_add(&printer->text, " ");
    add(printer, code, strlen(code));
    text_add(&printer->text, " ");
    printer->previous = &inserted;
}

void print_lines(Printer *printer, const char *lines) {
    end_line(printer);
    add(printer, lines, strlen(lines));
    new_line(printer);
    printer->file = NULL;
}
