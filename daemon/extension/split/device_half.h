// A .cu file as NVRTC can take it: host code goes, and small headers stand in for PyTorch's and the standard library's.
#pragma once

#include "daemon/extension/split/parts.h"

typedef struct {
    Parts parts;
    Table names, dropped_names;
    LIST(const Item *) kernels; // the definitions, in order
    bool has_code, has_state;   // with state, all its kernels must share one module
    bool drops_unknown_headers;
    bool (*has_stand_in)(void *context, const char *header); // set by the caller
    void *context;
} DeviceHalf;

// `wanted` is the names that the host's launches bring in. Installed names that NVRTC can't have are objected to.
Reason split_device_half(Arena *arena, Items items, Tokens wanted, DeviceHalf *half);

// The source, without the bodies of the kernels whose places are marked in `left_out`. `headers` receives its includes.
Text print_device_half(Arena *arena, DeviceHalf *half, const bool *left_out, Strings *headers);
