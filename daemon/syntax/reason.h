// Why a piece of code can't be taken by a fast route, and where it is.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *why; // NULL when there is no such reason
    const char *file;
    uint32_t line;
    bool is_mistake; // no compiler would take the code, if kjit has read it rightly
} Reason;
