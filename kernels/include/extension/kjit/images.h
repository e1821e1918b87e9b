// The table through which an extension's host code finds its device code. The daemon writes it into the linked library.
//
// It is a run of modules, ended by one whose size is 0. A module is followed by its symbols, then by their names.
#pragma once

#include <stdint.h>

typedef struct {
    char unit[32]; // the source file's id
    uint64_t size; // with its symbols and names
    uint64_t image_offset, symbol_count;
    uint64_t unit_symbol_count; // in all the file's modules
    uint64_t recipe_size;       // in a lazy library; the image is then what kjit compiles the kernels from
} KjitModule;

typedef struct {
    uint64_t host_hash;   // of a stub's type name or a variable's own
    uint64_t name_offset; // of the device's name for it, from the module's start
} KjitSymbol;

static inline uint64_t kjit_name_hash(const char *name) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001b3U;
    return hash;
}
