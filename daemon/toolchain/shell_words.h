// Reads a simple command as sh would. nvcc runs its stages through a shell, and PyTorch's loader its compilers.
#pragma once

#include "daemon/build/request.h"

// $NAME is looked up in `variables`, each NAME=VALUE, and then in the client's. False for what only a shell can do:
// pipes, redirections, patterns and substituted commands.
bool shell_words(Task *task, const char *line, Strings variables, Strings *out);

// The words of a variable such as CC, which may hold flags too. None if it is unset.
Strings words_of_variable(Task *task, const char *name);

// The last value that the list, of NAME=VALUE, gives the name; or NULL.
const char *variable_among(Strings variables, const char *name);
