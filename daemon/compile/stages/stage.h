// Runs one of nvcc's stages, on the very text that nvcc would give it.
#pragma once

#include "daemon/compile/compilation.h"

typedef struct {
    const Compilation *compilation;
    const Stage *stage;
    const char *folder;    // stands for STAGE_FOLDER
    Strings reads, writes; // names in it
    const char *depfile;   // for a run of the host compiler
    bool is_lazy;          // it reads a guarded text, for a lazy object
    Outcome outcome;
    Key key; // of its step, once it has run as one
} StageRun;

// cudafe++, cicc and ptxas read nothing but the files of earlier stages, so each is a step with those in its key.
// Fails only when the stage can't be run to its end.
bool run_stage(Task *task, StageRun *run);

// Writes the files of an earlier run's step, in place of running this one. False if the cache no longer has it.
bool recall_stage(Task *task, StageRun *run, Key key);

// What such a stage may need, for files of this size.
int megabytes_of_stage(StageKind kind, long long bytes);

// cicc waits for cudafe++'s module id. With a core to spare, it can read its includes meanwhile. Both texts must be
// there.
bool read_ahead_of(Task *task, const StageRun *cicc, const StageRun *cudafe);
