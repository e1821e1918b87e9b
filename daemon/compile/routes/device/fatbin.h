#pragma once

#include "daemon/compile/spec/project.h"

// What the CUDA runtime is given for a shard's results, one for each of the extension's architectures: a bare cubin or
// PTX where that will do, else a fatbin.
bool pack_image(Task *task, const Project *project, CacheEntry *const *entries, Bytes *out);
