// A PyTorch extension, as the "load" operation describes it (docs/extensions.md). The request is parsed here, once:
// nothing else below daemon/extension reads it.
#pragma once

#include "daemon/compile/spec/project.h"

typedef struct {
    Project project;
    const char *build_dir;
    const char *output;                                // the library's path, or NULL for one in the build folder
    Strings gpus;                                      // the targets of the client's GPUs, where it knows them
    Strings cflags, cuda_cflags, ldflags, dlink_flags; // as given
    bool limits_python_api;
} Extension;

bool read_extension(Task *task, Extension *extension);
