// Spreads a launch's blocks over all cores.
#pragma once

#include "client/c/device/cpu_block.h"

// Returns when the grid has run, a block has failed, or the host program is interrupted. Launches from several
// threads take turns.
kjit_status run_grid(const CpuLaunch *launch);
