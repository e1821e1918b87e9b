// Which compilers a command runs, and the installed headers that come with them.
#pragma once

#include "daemon/compile/compilation.h"

// Sets the host compiler, the toolkit, the installed folders and the identity. Once they are known it runs nothing.
bool find_compilers(Task *task, Compilation *compilation);
