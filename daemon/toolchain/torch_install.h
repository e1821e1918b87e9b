// Learns what PyTorch's own loader would use.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *root, *version, *identity; // the identity covers Python's ABI too
    const char *include_dir, *standard;
    Strings include_dirs; // PyTorch's
    const char *python_include_dir;
    Strings abi_flags;     // that its loader gives every compiler
    Strings device_flags;  // that it gives nvcc or hipcc
    const char *rocm_home; // NULL unless it is a ROCm build
    const char *cuda_home; // as its loader has it, or NULL
    bool has_cuda;
} Torch;

// From the request's "torch" and "python", and the flags in that PyTorch's own loader.
bool read_torch(Task *task, Torch *torch);

// The toolkit that PyTorch would build with, or NULL.
const char *find_cuda_home(Task *task, const Torch *torch);
