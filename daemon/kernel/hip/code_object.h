// Preview AMD's code objects.
#pragma once

#include "daemon/support/text.h"
#include "util/elf.h"

// The function whose address a variable starts with, or "".
const char *function_held_by(const ElfFile *object, const Elf64_Sym *variable);

// Adds "resources" to each kernel's description, from the object's metadata.
void describe_hip_resources(Arena *arena, const ElfFile *object, json_t *kernels);

// Sets "cooperative" on each kernel that takes the hidden argument through which a grid meets.
void mark_hip_cooperative_kernels(Arena *arena, const ElfFile *object, json_t *kernels);
