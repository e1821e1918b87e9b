// Sets of identifiers, and what the splitter knows about particular ones.
#pragma once

#include "daemon/support/table.h"
#include "daemon/syntax/token.h"

void add_names(Arena *arena, Table *names, const Token *begin, const Token *end);
static inline bool has_name(const Table *names, const Token *name) {
    return table_find(names, name->text, name->length);
}

// Whether the name, or some name in the set, contains one of these pieces, which spaces separate.
bool name_contains(const char *name, size_t length, const char *pieces);
bool any_name_contains(const Table *names, const char *pieces);

// The first token that is one of these words, or NULL.
const Token *find_word(const Token *begin, const Token *end, const char *words);

// The first token that is one of these, whatever its kind; else `end`.
const Token *find_token(const Token *begin, const Token *end, const char *tokens);

// Whether a macro is of the kind that configures the standard library, CUDA or PyTorch.
bool is_configuration_macro(const char *name);

// Whether the code may use half, bfloat16 or fp8 types, whose headers are slow to read.
bool mentions_narrow_floats(const Table *names);
bool is_narrow_float_header(const char *header);
