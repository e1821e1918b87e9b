// A .cu file as a device compiler can take it quickly: host code goes, and so do the headers that only it needs.
#pragma once

#include "daemon/extension/split/device_headers.h"
#include "daemon/extension/split/layouts.h"

typedef struct {
    Half half;
    DeviceLibrary library; // set by the caller
    const bool *left_out;  // likewise, for a shard: which kernels, by place, it only declares; else NULL
    size_t kernels_judged;
    Table namespaces;               // the source's own, and its aliases
    LIST(const Item *) kernels;     // the definitions, in order
    bool has_code, has_state;       // with state, all its kernels must share one module
    const Token *unknown_namespace; // in a using-directive that NVRTC is not given
} DeviceHalf;

// `wanted` is the names that the host's launches bring in.
Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *half);

typedef struct {
    Text text;
    Tokens tokens;            // that the text was printed from
    Key shape;                // of the text; it leaves out the lines unless the code can tell them
    const char *command_line; // for nvcc, the macros that must come before the header that it includes unasked
    Strings headers;
    bool drops_unknown_headers;
    Reason reason;
} DeviceSource;

DeviceSource print_device_half(const DeviceHalf *half);
