// What nvcc's passes over an extension's .cu files would define.
#pragma once

#include "daemon/extension/loader/extension.h"

// Sets the macros of the extension's nvcc_passes, and of each architecture. A cache hit has no need of these.
bool study_nvcc(Task *task, Extension *extension);
