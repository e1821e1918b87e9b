// The guard makes nvcc's own stages compile only some of a file's kernel instances. It wraps each kernel's body, so
// that an instance that is not wanted becomes a placeholder, whose PTX tells its id:
//
//     { constexpr auto id = hash(__PRETTY_FUNCTION__); if constexpr (!wanted<id>::value) asm("// kjit ..."); else BODY
//     }
//
// No declaration is dropped, so a wanted instance is nvcc's own work. Recipes hold ids, so the hash is a part
// of their format.
#pragma once

#include "daemon/compile/stages/kernel_text.h"

typedef struct {
    const char *symbol;
    const char *id; // in digits. Two lambdas may share one. Empty for a kernel that has no guard.
    Key place;      // of its kernel
} KernelInstance;
typedef LIST(KernelInstance) KernelInstances;

// With none wanted, this is the text of the skeleton.
Bytes guard_text(Arena *arena, Bytes text, KernelBodies kernels, KernelInstances wanted);

// Each kernel in the PTX. Only placeholders have an id.
KernelInstances instances_in_ptx(Arena *arena, Bytes ptx);
