// Where NVRTC, with its stand-ins, is not known to make what nvcc makes.
#pragma once

#include "daemon/compile/split/device_half.h"

// Why NVRTC can't be given this half at all.
Reason why_nvrtc_cannot(const DeviceHalf *half);

// Why nvcc should have it, where there is an nvcc. `has_short_pointers` is of NVRTC's shared memory.
Reason why_nvcc_is_better(const DeviceHalf *half, bool has_short_pointers);
