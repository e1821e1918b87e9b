#pragma once

#include "daemon/build/request.h"

// The "first_use" operation (docs/protocol.md).
bool compile_at_first_use(Task *task, Frame *reply);
