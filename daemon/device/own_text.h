// nvcc's stages for a text that kjit has written. That text has had the user's macros and include folders, so the
// stages are run without those, and with all else that the flags brought.
#pragma once

#include "daemon/toolchain/nvcc/passes.h"

typedef struct {
    Strings command;            // as ask_nvcc takes it. It names no scratch file, so that the answer can be remembered.
    Strings preprocessor_flags; // these two come before nvcc's own
    Strings host_flags;         // for the host compile too
    const char *path;           // of the text
    const char *lasting_name;   // see rename_source
    const char *object;         // that the host compile writes
} OwnText;

// The stages' commands are for the text. Their options stay as nvcc has them.
bool ask_about_own_text(Task *task, const OwnText *text, NvccPasses *out);

// nvcc makes the names of what is private to a file from its path, and labels the fatbin with it. This gives them one
// that is not a scratch file's.
void rename_source(Arena *arena, NvccStages *stages, const char *lasting_name);
