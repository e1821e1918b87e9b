// `kjit run` puts folders on the PATH, and in CUDA_HOME, whose compilers lead to kjit (kjit/_shims.py). Neither
// kjit nor a compiler that it runs may be led back through them.
#pragma once

#include <stdbool.h>

#define OUTER_CUDA_HOME "KJIT_OUTER_CUDA_HOME" // what CUDA_HOME was before, or empty
#define INSIDE_COMPILER "KJIT_INSIDE_COMPILER" // set for all that kjit runs as a compiler

bool is_in_shims(const char *path);

// Takes those folders out of a PATH, in place.
void remove_shims(char *search);
