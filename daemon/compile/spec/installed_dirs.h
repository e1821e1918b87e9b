// Where an extension's compilers find installed headers.
#pragma once

#include "daemon/compile/spec/project.h"

// Sets the project's toolkit, cuda_include_dirs and installed_identity, and with CUDA its cuda_home and fatbinary.
// `cuda_home` may be NULL.
void find_installed_dirs(Task *task, Project *project, const char *cuda_home);

// The -isystem folders of the fast routes, or of PyTorch's own commands.
Strings system_include_dirs(Task *task, const Project *project, bool exact);
