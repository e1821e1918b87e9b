#pragma once

#include "daemon/build/request.h"

// As `demangle`, for symbols of any length. One that can't be read is left as it is.
Strings demangle_all(Task *task, Strings symbols);
