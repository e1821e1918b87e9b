// Finds NVRTC and the CUDA headers: in the client's Python wheels first, then CUDA_HOME, then the system.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *nvrtc; // the library's path
    Strings include_dirs;
    const char *identity;
    int major, minor;
} CudaToolkit;

bool find_cuda_toolkit(Task *task, CudaToolkit *out);

// The folders where a toolkit may be, best first.
Strings cuda_toolkit_roots(Task *task);
