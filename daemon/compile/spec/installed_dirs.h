// Where an extension's compilers find installed headers.
#pragma once

#include "daemon/compile/spec/extension.h"

// Sets the extension's cuda_include_dirs and installed_identity. `cuda_home` may be NULL.
void find_installed_dirs(Task *task, Extension *extension, const char *cuda_home);

// The -isystem folders of the fast routes, or of PyTorch's own commands.
Strings system_include_dirs(Task *task, const Extension *extension, bool exact);
