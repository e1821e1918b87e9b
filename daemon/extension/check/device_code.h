// Compares the kernels and device variables of one source in the two builds.
#pragma once

#include "daemon/extension/check/images.h"
#include "daemon/extension/check/ptx.h"

typedef struct {
    const char *name; // demangled, without what is private to one compiler's run
    const PtxModule *module;
    const PtxItem *item;
} DeviceSymbol;

typedef struct {
    LIST(DeviceSymbol) symbols; // kernels and variables
    Table by_name;
    Table machine_code;  // Bytes, by a kernel's name
    size_t kernel_count; // but for libraries' kernels
} DeviceCode;

// For the first architecture. It must have been packed with its PTX, and without compression.
bool read_device_code(Task *task, const Unit *unit, DeviceCode *out);

typedef struct {
    size_t identical;
    size_t roughly_compared; // NVRTC's, which can't have nvcc's instructions
} KernelCounts;

// `is_nvrtcs` allows for NVRTC's way with shared memory; `is_rough` does the same for every kernel.
KernelCounts compare_device_code(Findings *findings, const DeviceCode *ours, const DeviceCode *theirs, bool is_nvrtcs,
                                 bool is_rough);
