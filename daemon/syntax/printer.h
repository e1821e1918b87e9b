// Writes tokens back as source, each on its own file's line and, where there is room, in its column.
#pragma once

#include "daemon/syntax/token.h"

typedef struct {
    const char *file;
    long long lines;
} Gaps;

typedef struct {
    Text text;
    bool uses_line_markers; // "# 1" rather than "#line 1", for input that is already preprocessed
    const char *file;
    uint32_t line;
    size_t line_start;
    const Token *previous;

    // Hashes what is printed and on which line. The lines of a TOKEN_GAP count only with `hashes_places`, as do
    // columns.
    KeyBuilder shape;
    bool hashes_places;
    LIST(Gaps) gaps;
    Strings roots; // a file below one of these is hashed by the rest of its path
} Printer;

void printer_start(Printer *printer, Arena *arena);
void print_token(Printer *printer, const Token *token);
void print_tokens(Printer *printer, const Token *begin, const Token *end);

// Adds code of our own, on the current line.
void print_code(Printer *printer, const char *code);

// Adds whole lines of our own.
void print_lines(Printer *printer, const char *lines);
