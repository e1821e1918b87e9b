#pragma once

#include "daemon/build/request.h"
#include "daemon/toolchain/nvcc_flags.h"

// The target named, else KJIT_TARGET, else the client's first GPU, else "cpu" with a notice.
const char *choose_target(Task *task, const char *named);

// The client's first GPU, or "cpu".
const char *detected_target(Task *task);

// The variant that the flags ask for, where it runs on the target: sm_90a on sm_90, and sm_100f on sm_100 or sm_103.
const char *variant_of_target(const NvccFlags *flags, const char *target);

// 90 for "sm_90a" and "compute_90".
long number_of_target(const char *target);

// Whether a GPU, such as "sm_89", can run code for a target, such as "sm_80" or "compute_75".
bool runs_on(const char *target, const char *gpu);

// Whether it is the plain architecture of one of NVIDIA's recent GPUs, or of the client's. Leaves the failure alone.
bool is_real_gpu(Task *task, const char *target);

// The "device" operation: the target that would be chosen, and the model of the device that runs it.
bool report_device(Task *task, Frame *reply);

// The main function of the process that asks the drivers.
int detect_main(void);
