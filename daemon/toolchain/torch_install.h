// Learns what PyTorch's own loader would use.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *root, *version, *identity; // the identity covers Python's version too
    const char *include_dir;               // the one of include_dirs that holds torch/extension.h
    const char *standard;
    Strings include_dirs; // all that its loader names, but for Python's and CUDA's
    const char *python_include_dir;
    Strings abi_flags;     // that its loader gives every compiler
    Strings device_flags;  // that it gives nvcc or hipcc
    Strings families;      // the names that its TORCH_CUDA_ARCH_LIST takes, each as "Ampere=8.0;8.6+PTX"
    const char *rocm_home; // NULL unless it is a ROCm build
    struct {
        const char *hipcc;
        Strings host_flags; // that come last for every C++ source
        Strings include_dirs, library_dirs;
    } rocm;
    const char *cuda_home; // as its loader has it, or NULL
    int cuda_major;        // that it was built with, or 0
    bool has_cuda;
    // It is installed for one build alone, in a new folder each time. Indexes and precompiled headers then serve all
    // such copies, though their line markers name the first.
    bool is_isolated;
} Torch;

// From the request's "torch" and "python", and what that PyTorch's own loader answers.
bool read_torch(Task *task, Torch *torch);

// Sets the rest, from the root, the version and Python's folder.
bool inspect_torch(Task *task, Torch *torch);

// The client's interpreter, or one of its version. NULL, with no failure, if there is none.
const char *find_python(Task *task, const Torch *torch);

// The toolkit that PyTorch would build with; else one that is installed as Python's packages are; else NULL.
const char *find_cuda_home(Task *task, const Torch *torch);
