// What nvcc's command for a project's .cu files means to the fast routes.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/device/own_text.h"

// Sets cu_flags, nvcc_flags, nvcc, device_identity and the architectures, from nvcc_passes. `host_compiler` is the
// program that those preprocess with.
bool follow_nvcc(Task *task, Project *project, const char *host_compiler, const char **why_exact);

// Sets cu_flags alone, from the flags that a .cu file's host compiler gets.
bool sort_for_compiler(Task *task, Project *project, Strings compiler, Strings flags);

// Leaves .cu files to `exact` if there is a reason, or if no compiler here can take a device half.
void settle_cuda_routes(Arena *arena, Project *project, const char *why);

// Has nvcc's command and the installed headers' folders.
OwnText command_for_own_text(Task *task, const Project *project);
