// Numbers that both compilers work out for each type that the halves share, to show that they lay it out alike.
#pragma once

#include "daemon/compile/split/parts.h"

typedef struct {
    const Token *name;
    uint64_t id;            // the same in both halves
    const char *expression; // a constant one, valid at the end of the half (kjit/layout.h)
} LayoutFact;
typedef LIST(LayoutFact) LayoutFacts;

// For each class and enumeration outside a template or function, and each device variable, that the half has whole.
LayoutFacts list_layouts(const Half *half);

// A template's instances can't be listed, so each carries a function that kjit::Layout calls. "" for another class.
const char *member_that_sums_offsets(Arena *arena, const Part *class);
