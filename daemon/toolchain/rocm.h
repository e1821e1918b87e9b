// Finds the client's ROCm: ROCM_PATH, then the one among its Python packages, then the system's.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *root, *hiprtc, *comgr; // the last two are libraries' paths; comgr may be NULL
    const char *identity;
} Rocm;

bool find_rocm(Task *task, Rocm *out);

// Where the client has no ROCM_PATH and a ROCm PyTorch, gives the request that one's, for the processes that it starts.
void adopt_pytorchs_rocm(Task *task);
