#pragma once

#include "daemon/build/request.h"

// The "disassemble" operation: one kernel's machine code, as text.
bool disassemble_kernel(Task *task, Frame *reply);
