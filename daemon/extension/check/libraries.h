// Loads both builds' libraries over a runtime that runs nothing, and compares what they bind and register, and what
// their stubs would launch.
#pragma once

#include "daemon/extension/check/findings.h"
#include "daemon/extension/loader/extension.h"
#include "daemon/support/table.h"

// `sizes` has each kernel's parameter_sizes, by its name. `compared` is set to the number of stubs that both have.
bool compare_libraries(Task *task, const Extension *extension, Bytes ours, Bytes theirs, const Table *sizes,
                       Findings *findings, size_t *compared);
