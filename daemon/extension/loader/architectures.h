#pragma once

#include "daemon/extension/loader/extension.h"

// As PyTorch's loader chooses: none if the flags name some, else by TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH, else the
// client's GPUs. sort_cuda_flags then settles the list.
bool choose_architectures(Task *task, const Extension *extension, Architectures *out);

// With no nvcc to ask. Sets `why_exact` where NVRTC can't build what nvcc would.
bool foretell_images(Task *task, const Extension *extension, Architectures *out, const char **why_exact);

// nvcc's flags for all of the extension's images.
Strings gencode_flags(Arena *arena, const Project *project);
