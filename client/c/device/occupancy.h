// How many blocks of a kernel fit on one multiprocessor of a GPU, worked out without the GPU.
#pragma once

#include "include/kjit.h"

// Lowers max_threads to what the registers allow, and sets the last three figures. They stay -1 for another vendor's
// target, or an architecture newer than this file.
void work_out_occupancy(const char *target, int threads, size_t dynamic_shared_bytes, kjit_resources *resources);

// The same for an AMD GPU's compute unit, or on RDNA its workgroup processor.
void work_out_amd_occupancy(const char *target, int scalar_registers, int threads, size_t dynamic_shared_bytes,
                            kjit_resources *resources);
