// Runs the stages of one of nvcc's device passes: the preprocessor, cicc and ptxas.
#pragma once

#include "daemon/device/job.h"

// As compile_device_job.
bool run_nvcc_tools(Task *task, const DeviceJob *job, Product *product, DeviceModule *out);
