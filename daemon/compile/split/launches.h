#pragma once

#include "daemon/compile/split/copier.h"

// Copies host code, turning each `kernel<<<configuration>>>(arguments)` into a pushed configuration and a call, as nvcc
// does. A launch that can't be made out is copied as it is, for the compiler to complain of.
void copy_with_launches(Copier *copier, const Token *begin, const Token *end);
