// What a check has found of one file, or of the library.
#pragma once

#include "daemon/support/text.h"

typedef struct {
    Arena *arena;
    Strings roots; // the folders of the user's sources
    Strings differences, notes;
} Findings;

void add_difference(Findings *findings, const char *format, ...) PRINTF_LIKE(2);
void add_note(Findings *findings, const char *format, ...) PRINTF_LIKE(2);

// Constant data as a C literal. A path in it loses its folders, as kjit's `__FILE__` has none.
const char *quote_data(const Findings *findings, Bytes data);

// Where two lists first part, as "has X where PyTorch's has Y", with the given verb. NULL if they are equal.
const char *first_difference(Arena *arena, const char *verb, Strings ours, Strings theirs);
