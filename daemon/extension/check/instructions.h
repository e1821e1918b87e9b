// Compares host functions whose bytes differ, as objdump reads them.
#pragma once

#include "daemon/build/request.h"
#include "daemon/extension/check/findings.h"

typedef struct {
    const char *name;
    Bytes ours, theirs;
} CodePair;
typedef LIST(CodePair) CodePairs;

// `machine` is ELF's number for the processor.
bool compare_instructions(Task *task, int machine, CodePairs pairs, Findings *findings);
