// A .cu file as the host compiler can take it: kernels become launch stubs, and device code goes.
#pragma once

#include "daemon/compile/split/parts.h"

#define LAYOUTS_SECTION ".kjit_layouts" // of the object: the id and the value of each LayoutFact

typedef struct {
    bool is_debugged;
    bool has_private_stubs;   // a template kernel's stub belongs to its file, as under CUDA 13's nvcc
    Strings shared_templates; // but for these, which another file uses without defining them
    bool has_hidden_stubs;    // from other libraries, whose symbols of the same name then can't replace them
    bool is_for_nvcc;         // which then also compiles the libraries' kernels that host code launches
} HostOptions;

typedef struct {
    Tokens tokens;
    Table names, dropped_names, printed_names;
    Strings variables;                             // the device variables that host code names, with their namespaces
    LIST(const Item *) kernels;                    // the definitions, in order
    Strings defined_templates, borrowed_templates; // its template kernels, with and without a definition here
    bool needs_stubs, drops_headers;
} HostHalf;

Reason split_host_half(Arena *arena, Items items, const HostOptions *options, HostHalf *out);
