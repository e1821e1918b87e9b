// The part of hiprtc and of AMD's code object manager that kjit calls. tests/backends/test_vendor_headers.py holds it
// against their headers.
#pragma once

#include <stddef.h>

// Each returns a hiprtcResult.
#define HIPRTC_FUNCTIONS(X)                                                                                            \
    X(hiprtcCreateProgram, (hiprtcProgram *, const char *, const char *, int, const char **, const char **))           \
    X(hiprtcDestroyProgram, (hiprtcProgram *))                                                                         \
    X(hiprtcCompileProgram, (hiprtcProgram, int, const char **))                                                       \
    X(hiprtcGetProgramLogSize, (hiprtcProgram, size_t *))                                                              \
    X(hiprtcGetProgramLog, (hiprtcProgram, char *))                                                                    \
    X(hiprtcGetCodeSize, (hiprtcProgram, size_t *))                                                                    \
    X(hiprtcGetCode, (hiprtcProgram, char *))

// Each returns an amd_comgr_status_t.
#define COMGR_FUNCTIONS(X)                                                                                             \
    X(amd_comgr_get_isa_count, (size_t *))                                                                             \
    X(amd_comgr_get_isa_name, (size_t, const char **))

#ifndef KJIT_VENDOR_TYPES
typedef unsigned hiprtcResult, amd_comgr_status_t;
typedef struct HiprtcProgram *hiprtcProgram;
#endif
