// The operations on PyTorch extensions (docs/protocol.md).
#pragma once

#include "daemon/build/request.h"

bool load_extension(Task *task, Frame *reply);

// Writes the library of an earlier load again, from the cache.
bool restore_extension(Task *task, Frame *reply);

// Give the kernels of an earlier load, and the PTX or SASS of one of them.
bool list_extension_kernels(Task *task, Frame *reply);
bool show_kernel_code(Task *task, Frame *reply);

// Builds what the lean route needs for any extension.
bool warm_extensions(Task *task, Frame *reply);

// Gives the commands that PyTorch would run, for editors.
bool list_extension_commands(Task *task, Frame *reply);

// Builds each source by the fast routes and as PyTorch would, and says where the results differ.
bool check_extension(Task *task, Frame *reply);
