// The "compiler" operation, behind `kjit nvcc` and `kjit c++`.
#pragma once

#include "daemon/build/request.h"

bool run_compiler_command(Task *task, Frame *reply);
