// Where an extension's compilers find installed headers.
#pragma once

#include "daemon/extension/spec/extension.h"

// The -isystem folders of the fast routes, or of PyTorch's own commands.
Strings system_include_dirs(Task *task, const Extension *extension, bool exact);
