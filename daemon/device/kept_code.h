// What an entry keeps of its device code, so that its kernels can be inspected later (extension/inspection.c).
//
// Its "device_code" lists one part for each architecture: "target", and "ptx_offset" and "ptx_bytes" within the
// payload. NVRTC's cubin lies before its PTX, and the entry has the "report" of ptxas. nvcc's ptxas is not asked for
// one, as it writes its options into the cubin. Such a part has "ptxas_options", with which the PTX can be assembled
// again.
#pragma once

#include "daemon/build/step.h"
#include "daemon/toolchain/nvcc/stages.h"

// The PTX ends the payload.
void note_nvrtc_code(Product *product, const char *target, size_t ptx_bytes, const char *report);
void note_nvcc_code(Product *product, const char *target, size_t ptx_bytes, const Stage *ptxas); // which may be NULL

// Appends the PTX that these stages have left in the folder to the payload, an object. Linkers never read that far.
bool keep_ptx_files(Task *task, const NvccStages *stages, const char *folder, Product *product);
