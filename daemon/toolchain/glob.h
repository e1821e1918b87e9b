#pragma once

#include "daemon/support/text.h"

// The folder is taken literally, and the pattern, which may have braces, is matched below it.
Strings glob_below(Arena *arena, const char *folder, const char *pattern);
