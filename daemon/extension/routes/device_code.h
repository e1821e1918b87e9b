// Compiles the kernels that a unit's host object stands for, with NVRTC.
#pragma once

#include "daemon/extension/routes/unit.h"
#include "daemon/extension/split/device_half.h"

// Sets the unit's images. On a decline, the unit's reason or the task's failure says why, and `half` is what was tried.
Outcome compile_device_code(Task *task, Unit *unit, DeviceHalf *half);
