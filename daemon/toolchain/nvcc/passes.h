// What nvcc's stages amount to: one pass for the host, one for each architecture, and the images that are packed.
#pragma once

#include "daemon/toolchain/nvcc/stages.h"

// A host compiler's options in one stage, by who they are from.
typedef struct {
    Strings own_macros, own_folders, own_others; // nvcc's
    Strings users;                               // all the rest, in order
    Strings users_others;                        // those of them that are neither macros nor include folders
} HostOptionsByOrigin;

typedef struct {
    const char *target;          // "sm_90a"
    bool wants_cubin, wants_ptx; // as images
    Strings macros;              // nvcc's own, each "-DNAME[=VALUE]"
    const Stage *preprocess, *cicc;
    const Stage *ptxas; // NULL where only PTX is wanted, and this nvcc doesn't check that
} DevicePass;

typedef struct {
    NvccStages stages;
    const char *why_unusual; // why these are not the stages of a plain compile to an object, or NULL
    const Stage *preprocess; // the host's; NULL unless nvcc answered. The next three are set unless they are unusual.
    const Stage *cudafe, *fatbinary;
    LIST(DevicePass) devices; // those with a cubin come first
    Strings host_flags;       // that the user gives the host compiler, by whatever means
    Strings host_macros;      // nvcc's own, for the host's pass
    int major, minor;
    bool has_private_stubs; // each file has its own host stub of a template kernel
    bool has_hidden_stubs;  // no other library sees a kernel's
    Key digest; // of the tools and each stage's options, but for the user's macros and folders; empty without stages
} NvccPasses;

// Takes the command that ask_nvcc does, and fails when that does.
bool ask_for_passes(Task *task, Strings command, NvccPasses *out);

const DevicePass *device_pass_for(const NvccPasses *passes, const char *target);

// For a stage that the host compiler runs.
HostOptionsByOrigin host_options_of(Arena *arena, const NvccPasses *passes, const Stage *stage);
