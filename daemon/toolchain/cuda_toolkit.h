// Finds NVRTC and the CUDA headers: beside the client's Python packages first, then CUDA_HOME, then the system.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *nvrtc; // the library's path
    Strings include_dirs;
    const char *identity;
    int major, minor;
} CudaToolkit;

// Of the major version of the client's PyTorch, if it has one. Where only another is found, a notice says so.
bool find_cuda_toolkit(Task *task, CudaToolkit *out);

// For the fast routes of extensions. Fails unless it is of PyTorch's major version, and CUDA 12.1 or later.
bool find_cuda_toolkit_for_torch(Task *task, int torch_major, CudaToolkit *out);

// The latest NVRTC in any of the places, for a GPU that the usual one doesn't know.
bool find_newest_cuda_toolkit(Task *task, CudaToolkit *out);

// The folders where a toolkit may be, best first.
Strings cuda_toolkit_roots(Task *task);

// The folder with bin/nvcc among the client's wheels or in its conda environment, or NULL.
const char *toolkit_among_packages(Task *task, int major);
