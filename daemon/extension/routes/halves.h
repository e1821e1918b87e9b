// Preprocesses a source's own files for the fast routes and, for a .cu file, splits it.
#pragma once

#include "daemon/extension/spec/extension.h"
#include "daemon/extension/split/host_half.h"

typedef struct {
    Installed *installed;
    HostHalf host;   // of a C++ source, all its tokens
    bool is_mistake; // the reason is to code that no compiler would take
} Halves;

// The files that are read go into the product's inputs.
Reason split_source(Task *task, const Extension *extension, const Source *source, Product *product, Halves *out);

// The source as nvcc's pass for this target would see it.
Reason outline_for_device(Task *task, const Extension *extension, const Source *source, const char *target,
                          Product *product, Items *out);
