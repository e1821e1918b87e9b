// `exact` stands for PyTorch's build, so its own command is held against the one that the installed loader would write.
#pragma once

#include "daemon/extension/check/findings.h"
#include "daemon/extension/loader/extension.h"

// Writes the loader's arguments into the folder, for kernels/include/check/loader_flags.py.
bool write_loader_question(Task *task, const Extension *extension, const char *folder);

// Compares the macros and the language standard with those in its answer.
bool compare_loader_flags(Task *task, const Extension *extension, const char *folder, Findings *findings);
