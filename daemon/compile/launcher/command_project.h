// The Project that a compiler's own command describes: one source, and the PyTorch and Python that it names.
#pragma once

#include "daemon/compile/compilation.h"
#include "daemon/compile/spec/project.h"

typedef struct {
    const char *spelled, *real; // as the command has it, and with links resolved
    bool is_system;
    bool is_default; // the compiler searches it unasked, after the others
} SearchedFolder;
typedef LIST(SearchedFolder) SearchedFolders;

typedef struct {
    Project project;
    SearchedFolders folders; // all that the real compiler would search
} CommandProject;

// The include folder of a torch package among the flags, or NULL.
const char *find_torch_headers(Task *task, Strings flags);

// Declines a command that the fast plans can't stand for.
bool read_command_project(Task *task, Compilation *compilation, CommandProject *out);
