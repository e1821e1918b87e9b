// The programs of the CUDA toolkit that a recipe needs. Its instances must come from the very ones that made its host
// code, wherever those are now.
#pragma once

#include "daemon/compile/stages/passes.h"

typedef enum { TOOL_CICC, TOOL_PTXAS, TOOL_FATBINARY, TOOL_LIBDEVICE, TOOL_COUNT } Tool;

typedef struct {
    const char *version, *root;
    const char *paths[TOOL_COUNT];
    Key identity;
} Tools;

// False, with no failure, if one is missing.
bool tools_of_passes(Task *task, const FilePasses *passes, Tools *out);

// Looks where they were, and then in the client's toolkits.
bool find_tools_again(Task *task, const Tools *recorded, Tools *out);
