// Builds the "kernels" and "variables" of a module's description (docs/protocol.md), the same for every backend.
#pragma once

#include "daemon/syntax/outline.h"
#include "daemon/syntax/symbols.h"
#include "util/elf.h"

typedef struct {
    const char *symbol;
    FunctionName function;
    const char *signature; // a demangled kjit::Signature (kernels/include/common/kjit/signature.h)
    Strings aliases;       // as the request spelled it
} FoundKernel;
typedef LIST(FoundKernel) FoundKernels;

// The outline supplies the names of parameters and the variables to look for.
void describe_module(Arena *arena, FoundKernels kernels, const ElfFile *binary, Items outline, json_t *meta);

// A parameter or member, from a demangled kjit::Parameter.
json_t *describe_type(Arena *arena, const char *demangled, const char *name);

// Adds the members of the vector and complex types among these parameters, which take no compiler to know.
void add_vector_layouts(const json_t *parameters, json_t *layouts);
