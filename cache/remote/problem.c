#include "cache/remote/problem.h"

#include <stdarg.h>
#include <stdio.h>

bool set_problem(Problem *problem, const char *format, ...) {
    Problem said; // an argument may be the old text
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(said.text, sizeof said.text, format, arguments);
    va_end(arguments);
    for (char *c = said.text; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?'; // a server's words may be anything
    *problem = said;
    return false;
}
