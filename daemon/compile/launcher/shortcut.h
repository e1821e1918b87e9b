// A command that names PyTorch's headers tries the ladder's fast plans first, as the same file would under `load`.
// Whatever those don't build, errors included, is the real compiler's to report.
#pragma once

#include "daemon/compile/cached.h"

// Its `make` is NULL for any other command.
Shortcut choose_shortcut(Task *task, const Compilation *compilation);
