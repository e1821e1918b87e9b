// A lazy object is nvcc's own host code, with a recipe in place of its device code and the run-time that redeems it.
#pragma once

#include "daemon/compile/stages/passes.h"

// Sets the product's payload, and "lazy" if it has kernels; or leaves the host compiler's failure in its job. False,
// with the jobs pending again, if the file has to be built at once. That build also words any error of nvcc's front
// ends.
bool make_lazy_object(Task *task, FilePasses *passes, Product *product);

// kernels/include/lazy/runtime.c as an object.
CacheEntry *build_lazy_runtime(Task *task, const HostCompiler *compiler);
