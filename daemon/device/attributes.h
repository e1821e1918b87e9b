// GCC's attributes that change a type's layout, in the places and spellings that nvcc obeys and NVRTC passes over.
#pragma once

#include "daemon/syntax/preprocess.h"

typedef struct {
    bool is_needed;
    Strings macros; // that stand for attributes; the name of one with parameters ends in "("
} Respelling;

// Reads preprocessed tokens. Gives a reason where an attribute would still be passed over after `respell`.
Reason plan_respelling(Arena *arena, Tokens tokens, bool is_cpp20, Respelling *out);

// One file's text, not yet preprocessed, with every other token left on its line:
//
//     struct S { ... } PACKED;            struct PACKED S { ... };
//     struct [[gnu::packed]] S { ... };   struct __attribute__((packed)) S { ... };
Bytes respell(Arena *arena, Bytes text, Strings macros);
