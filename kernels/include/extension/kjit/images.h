// The table through which an extension's host code finds its device code. The daemon writes it into the linked library.
//
// It is a run of modules, ended by one whose size is 0. A module is followed by its symbols, then by their names.
// It includes no header, as a source that nvcc takes may have a uint64_t of its own.
#pragma once

typedef struct {
    char unit[32];      // the source file's id
    unsigned long size; // with its symbols and names
    unsigned long image_offset, symbol_count;
    unsigned long unit_symbol_count; // in all the file's modules
    unsigned long recipe_size;       // in a lazy library; the image is then what kjit compiles the kernels from
} KjitModule;

typedef struct {
    unsigned long host_hash;   // of a stub's type name or a variable's own
    unsigned long name_offset; // of the device's name for it, from the module's start
} KjitSymbol;

static inline unsigned long kjit_name_hash(const char *name) {
    unsigned long hash = 0xcbf29ce484222325U;
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001b3U;
    return hash;
}
