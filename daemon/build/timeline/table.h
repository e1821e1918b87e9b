// An explanation as text for people.
#pragma once

#include "daemon/support/text.h"

const char *explanation_table(Arena *arena, const json_t *explanation);
