// Reading C++ names back from mangled symbols.
#pragma once

#include "daemon/support/text.h"

// Without anonymous namespaces, which source code can't spell. An unmangled symbol comes back as it is.
const char *demangle(Arena *arena, const char *symbol);

// Undoes the renaming that the preludes do by macro, and gives HIP's vector types their usual names.
char *with_original_names(Arena *arena, const char *text);

// The arguments between the first "<" of the text and its partner.
Strings template_arguments(Arena *arena, const char *text);

typedef struct {
    const char *name;       // "ns::scale<float>"
    const char *parameters; // "(float*, int)", or "" when the text has none
} FunctionName;

// Splits a demangled function, or a template argument that is a function's address.
FunctionName split_function(Arena *arena, const char *text);

// Makes another demangler's output read as that of `demangle`.
const char *tidy_demangled(Arena *arena, const char *text);
