// nvcc on a raw kernel, for the headers that NVRTC can't read.
#pragma once

#include "daemon/device/nvrtc.h"
#include "daemon/kernel/probing.h"

// The program's path, or NULL with no failure.
const char *find_nvcc(Task *task);
void key_add_nvcc(Task *task, KeyBuilder *key);

// Sets the product's inputs and description, as compile_with_probes does.
bool compile_with_nvcc(Task *task, const KernelSource *source, Items outline, Product *product, NvrtcResult *result);
