// Finds the definitions of classes and enumerations among tokens, at any depth.
#pragma once

#include "daemon/syntax/outline.h"

typedef struct {
    const Token *keyword; // struct, class, union or enum; the second word of "enum class"
    const Token *opening, *closing;
} ClassBody;
typedef LIST(ClassBody) ClassBodies;

// Inner ones come before those that hold them. `end` is one past the last token.
ClassBodies class_bodies(Arena *arena, const Token *begin, const Token *end);
