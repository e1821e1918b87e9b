// Which options of nvcc's stages the fast routes can honour without those stages.
#pragma once

#include "daemon/toolchain/nvcc/passes.h"
#include "daemon/toolchain/nvcc_flags.h"

// What NVRTC must be told, to do as cicc and ptxas would: only `device`, `standard`, `debug`, `line_info` and
// `beyond_nvrtc` are set. It takes unusual stages too.
NvccFlags flags_from_stages(Arena *arena, const NvccPasses *passes);

// The first option of cudafe++'s that may make a host half differ from its output, or NULL.
const char *unknown_cudafe_option(Arena *arena, const NvccPasses *passes);
