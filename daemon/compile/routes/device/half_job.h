// The DeviceJob of a device half, or of a shard of one.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/compile/split/device_half.h"
#include "daemon/device/job.h"

// Covers the compiler, its flags, the installed headers and kjit's own version.
Key identity_of_device_command(const Project *project, bool uses_nvcc);

// It has nothing to name yet.
DeviceJob job_for_half(Task *task, const Project *project, const Source *source, const char *target, bool uses_nvcc,
                       const DeviceSource *half);

// Has it compile these kernels. It will name each, then each of the variables, and then report, as the name of a
// kjit::fact, the layout of each kernel's parameters and each of the half's layouts.
void ask_for_kernels(Arena *arena, DeviceJob *job, Strings addresses, Strings variables, Strings layouts);

void add_lines(Arena *arena, DeviceJob *job, const char *lines);

// A constant expression for the layout of that kernel's parameters.
const char *parameter_layout(Arena *arena, const char *address);
