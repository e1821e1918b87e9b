#pragma once

#include "daemon/build/request.h"

// The "disassemble" operation: one kernel's machine code, as text.
bool disassemble_kernel(Task *task, Frame *reply);

// One function of a binary, by a tool from the request's "package_dirs", a toolkit or the PATH.
bool disassemble(Task *task, const char *target, const char *symbol, Bytes binary, Bytes *listing);
