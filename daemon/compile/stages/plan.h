// nvcc's stages for one file, and the files that pass between them.
#pragma once

#include "daemon/compile/compilation.h"

#define STAGE_OUTPUT STAGE_FOLDER "/kjit-output"

// Sets the compilation's stages, unless it has them. Declines any that its identity doesn't cover.
bool ask_for_stages(Task *task, Compilation *compilation);

// The names, in STAGE_FOLDER, that a stage's command has. The first stage to name a file writes it.
Strings files_of_stage(Arena *arena, const Stage *stage);
