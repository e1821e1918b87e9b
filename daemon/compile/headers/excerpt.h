// Takes from PyTorch's real headers the declarations that a source can reach and the precompiled core lacks.
//
// A name brings every declaration that lookup could find for it, so an overload set is never partial. What is missed
// all the same fails to compile, and the source takes a slower route.
#pragma once

#include "daemon/compile/headers/header_index.h"
#include "daemon/syntax/preprocess.h"

typedef struct {
    const char *text;
    Reason reason;
} Excerpt;

// `groups` has a bit for each HeaderGroup that the source can see.
Excerpt take_excerpt(Arena *arena, const HeaderIndex *index, Tokens source, unsigned groups);

// A name of PyTorch's that the index has, but that none of the source's own includes can lead to.
Reason find_unincluded_name(Arena *arena, const HeaderIndex *index, Tokens source, Installed *installed);

// Takes what is unconditional and what the source reaches, and marks all that as precompiled.
Excerpt take_into_core(Arena *arena, HeaderIndex *index, Tokens source);
