// The `exact` route: the commands that PyTorch's own loader would run.
#pragma once

#include "daemon/extension/spec/extension.h"

// The compiler and its flags, without the source and the output.
bool exact_command(Task *task, const Extension *extension, const Source *source, Strings *out);

// Tells this nvcc or hipcc, and its host compiler, from any other. Does not fail where there is none.
void key_add_device_compiler(Task *task, const Extension *extension, KeyBuilder *key);

CacheEntry *compile_exactly(Task *task, const Extension *extension, const Source *source);

// Runs only the preprocessor. Fails with KJIT_ERROR_REQUEST where there is no such compiler.
bool preprocess_exactly(Task *task, const Extension *extension, const Source *source);
