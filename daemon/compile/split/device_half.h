// A .cu file as a device compiler can take it quickly: host code goes, and so do the headers that only it needs.
#pragma once

#include "daemon/compile/split/device_headers.h"
#include "daemon/compile/split/layouts.h"

typedef struct {
    Half half;
    DeviceLibrary library;      // set by the caller
    Table device_templates;     // the names of its function templates that run on the device
    Table namespaces;           // the source's own, and its aliases
    LIST(const Item *) kernels; // the definitions, in order
    bool has_code;
    bool must_be_one_module;        // it has a variable, or an explicit instantiation that is kept
    const Token *unknown_namespace; // in a using-directive that NVRTC is not given
} DeviceHalf;

// `wanted` is the names that the host's launches bring in.
Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *half);

typedef struct {
    Text text;
    Tokens tokens;            // that the text was printed from
    Key shape;                // of the text, without its lines and columns
    const char *command_line; // for nvcc, the macros that must come before the header that it includes unasked
    Strings headers;
    Strings layouts; // the expressions of the half's LayoutFacts
    bool drops_unknown_headers;
    bool uses_runtime; // it may need what NVRTC's --minimal leaves out
    Reason reason;
} DeviceSource;

// `left_out` says which kernels, by place, lose their bodies. It may be NULL.
DeviceSource print_device_half(const DeviceHalf *half, const bool *left_out);
