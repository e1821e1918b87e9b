// One run of NVRTC in a worker.
#pragma once

#include "daemon/device/job.h"

// As compile_device_job. log_as_asked takes the report of ptxas out of the log, unless the user's flags ask for it.
bool run_nvrtc_with_report(Task *task, const DeviceJob *job, Product *product, DeviceModule *result);
const char *log_as_asked(Arena *arena, const NvccFlags *flags, const char *log);

LoggedSource nvrtc_logged_source(Task *task, const DeviceJob *job);

// The macros that NVRTC predefines, as directives.
const char *nvrtc_macros(Task *task, const CudaToolkit *toolkit, const char *target);

// Whether it includes one that takes NVRTC a second or more.
bool has_heavy_header(const DeviceJob *job);

// Whether a name belongs to what --minimal leaves out.
bool is_runtime_name(const char *name, size_t length);
