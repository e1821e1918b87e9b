// What `kjit explain` says of a compiler's own command.
#pragma once

#include "daemon/compile/command_line.h"

// Names the request's timeline after the command's first source.
void time_command(Task *task, const CompilerCommand *command);

// Keeps the explanation, unless all came from the cache.
void explain_command(Task *task, const CompilerCommand *command, bool has_failed);
