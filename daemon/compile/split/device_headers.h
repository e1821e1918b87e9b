// Which installed headers a device half gets, and which of the libraries' names it can therefore have.
#pragma once

#include "daemon/syntax/names.h"

typedef struct {
    bool is_real; // nvcc reads the real headers; NVRTC has stand-ins for the standard library and for some of PyTorch's
    bool (*has_stand_in)(void *context, const char *header);
    bool (*is_reached)(void *context, const char *header); // whether the source's own includes may lead to it
    void *context;
} DeviceLibrary;

// Whether the name starts one of the libraries' that only host code can have, such as torch::Tensor.
bool is_host_library_name(const DeviceLibrary *library, const Token *name);

// Whether one of PyTorch's headers holds device code that none of its larger ones brings.
bool is_torch_device_header(const char *header);

typedef struct {
    Arena *arena;
    const DeviceLibrary *library;
    const Table *names; // that the half uses
    bool has_torch, has_standard;
    bool drops_unknown;
} DeviceHeaders;

// Is given the source's includes in their order.
Strings headers_in_place_of(DeviceHeaders *headers, const char *header);
