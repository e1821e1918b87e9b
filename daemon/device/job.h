// A DeviceJob turns a text into a module for one GPU target, and gives the mangled names of the instances that are
// wanted. Raw kernels, the shards of a split file and a lazy library's first uses are all such jobs.
#pragma once

#include "daemon/build/step.h"
#include "daemon/device/attributes.h"
#include "daemon/device/own_text.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/nvcc_flags.h"

// What a compiler's messages call the lines that are added to a text to name its kernels.
#define WANTED_FILE "<kernels>"

typedef struct {
    const char *name, *folder; // of the text, and where its quoted includes are
    Bytes text;
    const char *target;
    Strings expressions; // each the address of a kernel or a variable
    bool only_checks;    // the front end alone runs, and there is no code

    const NvccFlags *flags;
    const CudaToolkit *toolkit; // whose NVRTC compiles it, unless there is an nvcc
    const OwnText *nvcc;        // its command and flags; or NULL
    LoggedSource logged;

    // For NVRTC:
    Strings options;       // more of its own
    Strings headers;       // the installed headers that the text is known to include
    bool uses_runtime;     // it may need the types and functions that --minimal leaves out
    bool is_bare;          // it gets none of the names that kjit/prelude.h gives unasked
    Respelling respelling; // of the text and of the user's headers

    // For nvcc:
    const char *first_lines; // that come before the header which it includes unasked; or NULL
    Strings user_dirs;       // among its preprocessor's flags
    bool parses_templates;   // a check also reads the templates that nothing instantiates

    // For a job that is a step of its own. Its text includes none of the user's files.
    Key command_identity; // of the compiler, its flags and the installed headers
    Key shape;            // of the text, without what can't change the code
    Tokens tokens;        // that the text was printed from, to plan the respelling
} DeviceJob;

typedef struct {
    bool succeeded;
    const char *log;
    Strings lowered;        // each expression's mangled name
    Bytes cubin, ptx;       // the PTX lies right after the cubin
    Strings known_targets;  // where NVRTC refused an option
    const DevicePass *pass; // that nvcc's tools have just run
    CacheEntry *entry;      // of a step
} DeviceModule;

// Fails only when the compiler can't be run. With a successful result, adds the files that it read to the product's
// inputs. NVRTC's log has the report of `ptxas -v`: see log_as_asked.
bool compile_device_job(Task *task, const DeviceJob *job, Product *product, DeviceModule *out);

// Each job as a step, side by side. A module has one key, whether a build or a first use asks for it.
bool build_device_jobs(Task *task, const DeviceJob *jobs, size_t count, DeviceModule *out);

// False, with no failure, unless the cache has it.
bool find_device_job(Task *task, const DeviceJob *job, DeviceModule *out);
