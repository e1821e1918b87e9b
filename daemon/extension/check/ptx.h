// PTX in a form that two compilers' runs can be compared by.
#pragma once

#include "daemon/extension/check/findings.h"
#include "daemon/support/table.h"

typedef enum { PTX_KERNEL, PTX_FUNCTION, PTX_VARIABLE } PtxKind;

typedef struct {
    PtxKind kind;
    const char *symbol;
    Strings words;
    bool is_defined;
} PtxItem;

typedef struct {
    LIST(PtxItem) items;
    Table by_symbol;
} PtxModule;

const PtxModule *read_ptx(Arena *arena, Bytes text);

typedef struct {
    Strings statements;
    bool reaches_symbols; // so that its machine code depends on their places in the module
} PtxListing;

// The item's statements, then those of every function and variable that it reaches. Registers, labels and names that a
// compiler made up are numbered in the order of their first use, and debugging information is left out.
PtxListing list_ptx(const Findings *findings, const PtxModule *module, const PtxItem *item);

// In bytes, with a space before each.
const char *parameter_sizes(Arena *arena, const PtxItem *kernel);
