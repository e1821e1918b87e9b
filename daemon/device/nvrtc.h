// One run of NVRTC in a worker.
#pragma once

#include "daemon/build/step.h"
#include "daemon/device/attributes.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/nvcc_flags.h"

typedef struct {
    const CudaToolkit *toolkit;
    const char *name, *folder, *target;
    Bytes text;
    const NvccFlags *flags;
    Strings options;       // more of NVRTC's own
    Strings expressions;   // whose mangled names are wanted
    Strings headers;       // the installed headers that the text is known to include
    bool uses_runtime;     // it may need the types and functions that NVRTC's --minimal leaves out
    bool is_bare;          // it gets none of the names that kjit/prelude.h gives unasked
    Respelling respelling; // of the text and of the user's headers
} NvrtcJob;

typedef struct {
    bool succeeded;
    const char *log;
    Strings lowered;       // one for each expression
    Bytes cubin, ptx;      // the PTX lies right after the cubin
    Strings known_targets; // where NVRTC refused an option
} NvrtcResult;

// Fails only when NVRTC can't be run. With a successful result, adds the user's files to the product's inputs.
bool run_nvrtc(Task *task, const NvrtcJob *job, Product *product, NvrtcResult *result);

// The same, with the report of `ptxas -v` in the log. log_as_asked takes that out, unless the user's flags ask for it.
bool run_nvrtc_with_report(Task *task, const NvrtcJob *job, Product *product, NvrtcResult *result);
const char *log_as_asked(Arena *arena, const NvccFlags *flags, const char *log);

LoggedSource nvrtc_logged_source(Task *task, const NvrtcJob *job);

// The macros that NVRTC predefines, as directives.
const char *nvrtc_macros(Task *task, const CudaToolkit *toolkit, const char *target);

// Whether it includes one that takes NVRTC a second or more.
bool has_heavy_header(const NvrtcJob *job);

// Whether a name belongs to what --minimal leaves out.
bool is_runtime_name(const char *name, size_t length);
