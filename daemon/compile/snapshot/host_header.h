// The same for g++, which has precompiled headers: the includes at the start of cudafe++'s output become one.
//
// Making it costs about three compiles, so that is done in the background, for includes that have come twice.
#pragma once

#include "daemon/compile/tool.h"

typedef struct {
    Command command;
    Strings options; // the command's, without its files
    const Compilation *compilation;
    const char *folder, *input; // in that folder
} HostStage;

// As run_tool.
bool run_host_stage(Task *task, const HostStage *stage, Outcome *out);
