#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/device/job.h"

// What the CUDA runtime is given for a shard's modules, one for each of the extension's architectures: a bare cubin or
// PTX where that will do, else a fatbin.
bool pack_image(Task *task, const Project *project, const DeviceModule *modules, Bytes *out);
