// Modules, their kernels, and buffers. A module launches in this process, or in its runner if it has one.
#pragma once

#include "client/c/in_process.h"

// Loads the module and finds the kernel on first use.
kjit_status kernel_function(kjit_kernel *kernel, int device, void **function);

// Searches a description's "kernels" or "variables".
kjit_status find_by_name(const kjit_module *module, const char *list, const char *name, size_t *index);

// `device` becomes the arrays' device, or stays -1.
kjit_status pack_arguments(const kjit_kernel *kernel, const kjit_arg *args, size_t count, char *packed, int *device);
