// What each kernel uses of a GPU, as the "resources" of its description (docs/protocol.md).
#pragma once

#include "daemon/support/text.h"
#include "util/elf.h"

// From the report of `ptxas -v` in NVRTC's log, and the launch bounds in the PTX.
void describe_cuda_resources(Arena *arena, const char *log, const char *ptx, json_t *kernels);

// The log without that report.
const char *without_ptxas_report(Arena *arena, const char *log);

// Sets "cooperative" on each kernel that synchronises its whole grid.
void mark_cooperative_kernels(Arena *arena, const char *ptx, json_t *kernels);

bool is_cubin_entry(const Elf64_Sym *symbol);
