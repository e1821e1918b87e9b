// The files that the real compiler would read for a source that a fast plan has built: its depfile, and its inputs.
#pragma once

#include "daemon/compile/launcher/command_project.h"
#include "daemon/compile/routes/unit.h"

// As the real compiler would spell them. Declines if it would not find one of the installed ones.
bool list_files_read(Task *task, const CommandProject *named, Unit *unit, Strings *out);

// Sets the product's inputs and "depfile". `started` is from note_compiler_start.
bool record_files_read(Task *task, const Compilation *compilation, const CommandProject *named, Strings files,
                       double started, Product *product);
