// Which declarations the host half keeps, and in what form.
#pragma once

#include "daemon/compile/split/parts.h"

// Gives a reason if the source can't be split for that compiler.
Reason sort_out_host_half(Arena *arena, Items items, bool is_for_nvcc, Half *out);
