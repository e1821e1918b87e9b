#pragma once

#include "util/files.h"

// A kernel's definition, within the module's text. Empty when there is none.
Bytes ptx_of_kernel(Bytes ptx, const char *symbol);
