// Compares what the host compiler made of one source in the two builds.
#pragma once

#include "daemon/extension/check/findings.h"
#include "daemon/support/table.h"
#include "util/elf.h"

typedef struct {
    const ElfFile *ours, *theirs; // unoptimised, with a section for each function and variable
    const Table *device_symbols;  // by name; the host's copies of those are seen once the library is loaded
    bool mixes_branch_hints;      // nvcc has read an excerpt, which has the hints that PyTorch gives g++ alone
} HostObjects;

// Returns how many functions it compared.
size_t compare_host_code(Findings *findings, const HostObjects *objects);

// A static of an inline function or a template is one for the process only if the library exports it as "unique".
void compare_shared_statics(Findings *findings, const ElfFile *our_library, const ElfFile *their_object);
