// The `exact` route: the commands that PyTorch's own loader would run.
#pragma once

#include "daemon/compile/spec/project.h"

// The compiler and its flags, without the source and the output.
bool exact_command(Task *task, const Project *project, const Source *source, Strings *out);

// With `expects_error`, the compiler stops at its first. The object, if there is one, is the same.
CacheEntry *compile_exactly(Task *task, const Project *project, const Source *source, bool expects_error);

// Runs only the preprocessor. Fails with KJIT_ERROR_REQUEST where there is no such compiler.
bool preprocess_exactly(Task *task, const Project *project, const Source *source);
