// What an nvcc tells its stages, learnt from its --dryrun.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    Strings host_macros, device_macros; // each "-DNAME[=VALUE]", for its two preprocessing passes
    int major, minor;
    bool has_private_stubs; // each file has its own host stub of a template kernel
} NvccPasses;

// The flags include one target. False, with no failure unless the request was cancelled, when nvcc refuses them.
bool ask_nvcc(Task *task, const char *program, Strings flags, NvccPasses *out);
