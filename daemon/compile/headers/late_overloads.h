// Compilers instantiate function templates at the end of a file, so a header's template sees overloads and
// specialisations that the source declares after it. One that was instantiated with the core has not seen them.
//
// Those instantiations were made from the core's own types, and call only names that its templates spell. So a source
// can change one only by declaring such a name, or an operator or specialisation, for types that the core could have.
#pragma once

#include "daemon/compile/headers/header_index.h"

// The first declaration that might change one, or NULL.
const Token *find_late_overload(Arena *arena, const HeaderIndex *index, Tokens source);
