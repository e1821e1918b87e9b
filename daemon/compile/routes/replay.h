// Runs nvcc's own stages for the extension's command, over a text that kjit has written. That text has had the user's
// macros and include folders, so the stages are run without those, and with all else that the flags brought.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/device/own_text.h"

// Has the command and the host flags. `flags` are added to nvcc's.
OwnText own_text_of(Task *task, const Project *project, Strings flags);

typedef struct {
    const Project *project;
    const Source *source;       // that errors are about
    const char *folder, *path;  // a scratch folder for the stages' files, and the text in it
    const char *module_name;    // stands for that path in the names of what is private to the file, so that they last
    Strings preprocessor_flags; // that come before nvcc's own
    int megabytes;

    // Set by start_replay:
    NvccPasses passes;
    Text log;
} Replay;

// `flags` are added to nvcc's. They name no scratch file, so that its answer can be remembered.
bool start_replay(Task *task, Replay *replay, Strings flags);

// Each of these makes its output the product's payload, and adds to the product's log and inputs.
bool replay_to_ptx(Task *task, Replay *replay, const char *target, Product *product);
bool replay_to_cubin(Task *task, Replay *replay, const char *target, Bytes ptx, Product *product);
