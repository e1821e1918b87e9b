// Compares what the host compiler made of one source in the two builds.
#pragma once

#include "daemon/build/request.h"
#include "daemon/extension/check/findings.h"
#include "daemon/support/table.h"
#include "util/elf.h"

typedef struct {
    const ElfFile *ours, *theirs; // unoptimised, with a section for each function and variable
    const Table *device_symbols;  // by name; the host's copies of those are seen once the library is loaded
    bool mixes_branch_hints;      // nvcc has read an excerpt, which has the hints that PyTorch gives g++ alone
} HostObjects;

// Adds the number of functions that both define to `compared`.
bool compare_host_code(Task *task, const HostObjects *objects, Findings *findings, size_t *compared);

// A static of an inline function or a template is one for the process only if the library exports it as "unique".
void compare_shared_statics(Findings *findings, const ElfFile *our_library, const ElfFile *their_object);
