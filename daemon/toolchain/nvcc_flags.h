// nvcc's command line, sorted by what each flag means to the other compilers. It is for raw kernels, and for machines
// with no nvcc. Where nvcc could build an extension, it is asked instead (nvcc/stages.h).
#pragma once

#include "daemon/build/request.h"

typedef struct {
    Strings macros;       // each "-DNAME=VALUE" or "-UNAME"
    Strings include_dirs; // absolute
    Strings search;       // the same folders, each after "-I" or "-isystem"
    Strings preincludes;
    Strings device;           // for NVRTC, as it spells them
    Strings host;             // for the host compiler: -Xcompiler, -O and -g
    Strings architectures;    // "sm_90a" for each one named
    const char *level;        // nvcc's own -O, which its host compiler is given after -Xcompiler's; or NULL
    const char *standard;     // "c++17", or NULL
    bool debug, line_info;    // of device code
    const char *beyond_nvrtc; // the first option that NVRTC is not given, though it may change the code
    const char *unclear;      // a value that nvcc, which goes through a shell, may read in another way
    const char *unknown;      // the first flag that has no equivalent, or lacks its value
} NvccFlags;

NvccFlags parse_nvcc_flags(Task *task, Strings given);

// Whether the binary may name its sources' paths, for a debugger, a profiler or a sanitizer.
bool names_its_sources(const NvccFlags *flags, const char *target);

// The standard named, where that is C++17 or later, which the preludes of cpu and hip need.
const char *standard_from_17(const NvccFlags *flags);
