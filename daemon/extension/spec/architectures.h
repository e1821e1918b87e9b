#pragma once

#include "daemon/extension/spec/extension.h"

// From the flags, else TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH, else the client's GPUs.
bool choose_architectures(Task *task, const Extension *extension, Architectures *out);
