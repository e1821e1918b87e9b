#pragma once

#include "daemon/syntax/outline.h"

// An expression, valid inside a kernel's body, for the address of that very kernel: the right overload, and of a
// template the instance being compiled. Each template parameter without a name must have been given its made-up one.
const char *kernel_address(Arena *arena, const Item *kernel);

// For the parameter at this place in the list that the "(" or "<" opens.
const char *made_up_name(Arena *arena, const Token *opening, ptrdiff_t place);

// "x, kjit_p1, rest..."
const char *parameters_as_arguments(Arena *arena, const Token *opening);
