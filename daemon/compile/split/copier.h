// Writes out the parts that a half keeps, each in its form.
#pragma once

#include "daemon/compile/split/parts.h"

typedef struct Copier {
    Arena *arena;
    const Half *half;
    void (*copy_run)(struct Copier *self, const Token *begin, const Token *end); // of tokens that are kept
    bool (*copy_part)(struct Copier *self, const Part *part); // returns false to have it copied in the usual way
    Tokens out, left_out;                                     // the latter has one token of each line of a gap
    const Token *inexact;    // a trap that only a real use would spring, where a trait could ask without one; or NULL
    const Token *incomplete; // a class that a sizeof could ask about; or NULL
    const Token *probed;     // such a trap that a template does ask about; or NULL
} Copier;

void copy_parts(Copier *copier, Parts parts);
void copy_usually(Copier *copier, const Part *part);
void copy_as_is(Copier *copier, const Token *begin, const Token *end);

// Leaves tokens out, apart from the directives among them that outlast their place.
void leave_gap(Copier *copier, const Token *begin, const Token *end);

// Adds code of our own on this token's line.
void insert_code(Copier *copier, const Token *place, const char *code);

// After copying: why a trait might now give another answer, if one might.
Reason check_traits(const Copier *copier);
