// Why something about a store went wrong, for people. It never holds a credential or a setting's value.
#pragma once

#include "util/strings.h"

typedef struct {
    char text[400];
} Problem;

// Returns false.
bool set_problem(Problem *problem, const char *format, ...) PRINTF_LIKE(2);
