// nvcc on a raw kernel, for the headers that NVRTC can't read.
#pragma once

#include "daemon/kernel/backend.h"

// The program's path, or NULL with no failure.
const char *find_nvcc(Task *task);
void key_add_nvcc(Task *task, KeyBuilder *key);

// It has no expressions yet.
bool job_for_nvcc(Task *task, const KernelSource *source, DeviceJob *out);
