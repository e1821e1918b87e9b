// nvcc writes its depfile itself, from the line markers of its preprocessed files. No stage can be replayed for it.
#pragma once

#include "daemon/compile/compilation.h"

// The depfile's text after its target, or NULL.
const char *depfile_from_markers(Task *task, const Compilation *compilation, Strings preprocessed_files);
