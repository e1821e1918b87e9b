// The part of NVRTC that kjit calls. tests/backends/test_vendor_headers.py holds it against nvrtc.h.
#pragma once

#include <stddef.h>

#define NVRTC_CONSTANTS(X) X(NVRTC_ERROR_INVALID_OPTION, 5)

// Each returns an nvrtcResult.
#define NVRTC_FUNCTIONS(X)                                                                                             \
    X(nvrtcGetNumSupportedArchs, (int *))                                                                              \
    X(nvrtcGetSupportedArchs, (int *))                                                                                 \
    X(nvrtcCreateProgram, (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(nvrtcDestroyProgram, (nvrtcProgram *))                                                                           \
    X(nvrtcAddNameExpression, (nvrtcProgram, const char *))                                                            \
    X(nvrtcCompileProgram, (nvrtcProgram, int, const char *const *))                                                   \
    X(nvrtcGetProgramLogSize, (nvrtcProgram, size_t *))                                                                \
    X(nvrtcGetProgramLog, (nvrtcProgram, char *))                                                                      \
    X(nvrtcGetCUBINSize, (nvrtcProgram, size_t *))                                                                     \
    X(nvrtcGetCUBIN, (nvrtcProgram, char *))                                                                           \
    X(nvrtcGetPTXSize, (nvrtcProgram, size_t *))                                                                       \
    X(nvrtcGetPTX, (nvrtcProgram, char *))                                                                             \
    X(nvrtcGetLoweredName, (nvrtcProgram, const char *, const char **))

// From 12.8 on.
#define NVRTC_OPTIONAL_FUNCTIONS(X) X(nvrtcSetPCHHeapSize, (size_t))

#ifndef KJIT_VENDOR_TYPES
typedef unsigned nvrtcResult;
typedef struct NvrtcProgram *nvrtcProgram;
#define NVRTC_ENUMERATOR(name, value) name = (value),
enum { NVRTC_CONSTANTS(NVRTC_ENUMERATOR) };
#endif
