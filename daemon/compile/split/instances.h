// The kernels that a host object's stubs stand for.
#pragma once

#include "daemon/support/text.h"
#include "util/elf.h"

typedef struct {
    const char *type_name; // of its stub, as the host half will find it at run time
    size_t place;          // of its definition among the file's kernels
    const char *signature; // "void (*)(float*, int)"
    uint64_t layout;       // of its parameters (kjit/layout.h)
    const char *address;   // "&k<float>", which may name several overloads
    size_t number;         // its place among the instances of the build that has it
} Instance;
typedef LIST(Instance) Instances;

Strings stub_symbols(Arena *arena, const ElfFile *object);

// From those symbols, each also demangled. Returns why they can't be named to a device compiler, or NULL.
const char *read_instances(Arena *arena, Strings symbols, Strings demangled, Instances *out);
