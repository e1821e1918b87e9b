// Hands a Compilation of the ladder's to the pipeline of nvcc's stages.
#pragma once

#include "daemon/compile/compilation.h"
#include "daemon/compile/spec/project.h"
#include "daemon/toolchain/diagnostics.h"

// The compilation has its stages, and `run` all but its depfile and start. The stages' files are left in the run's
// folder. Sets the product's payload, log, inputs and device code. Fails with KJIT_ERROR_REQUEST if it is declined.
bool make_by_stages(Task *task, const Project *project, Compilation *compilation, const LoggedSource *logged,
                    CompilerRun run, Product *product);
