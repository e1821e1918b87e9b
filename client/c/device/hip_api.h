// The part of the HIP runtime that kjit calls. tests/backends/test_vendor_headers.py holds it against AMD's headers.
#pragma once

#include <stddef.h>

#define HIP_CONSTANTS(X)                                                                                               \
    X(hipErrorNoDevice, 100)                                                                                           \
    X(hipErrorNoBinaryForGpu, 209)                                                                                     \
    X(hipErrorCooperativeLaunchTooLarge, 720)                                                                          \
    X(hipDeviceAttributeMultiprocessorCount, 63)                                                                       \
    X(HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                                         \
    X(hipMemcpyHostToDevice, 1)                                                                                        \
    X(hipMemcpyDeviceToHost, 2)                                                                                        \
    X(hipStreamCaptureModeRelaxed, 2)                                                                                  \
    X(HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)

// Where gcnArchName lies in the device's properties, which begin with its name. From ROCm 6 on they come from
// hipGetDevicePropertiesR0600.
enum { HIP_ARCHITECTURE_OFFSET_5 = 396, HIP_ARCHITECTURE_OFFSET_6 = 1160, HIP_PROPERTIES_ROOM = 4096 };

// Each returns a hipError_t.
#define HIP_FUNCTIONS(X)                                                                                               \
    X(hipGetDeviceCount, (int *))                                                                                      \
    X(hipGetDeviceProperties, (hipDeviceProp_t *, int))                                                                \
    X(hipGetDevice, (int *))                                                                                           \
    X(hipSetDevice, (int))                                                                                             \
    X(hipDeviceSynchronize, (void))                                                                                    \
    X(hipPointerGetAttribute, (void *, hipPointer_attribute, hipDeviceptr_t))                                          \
    X(hipModuleLoadData, (hipModule_t *, const void *))                                                                \
    X(hipModuleUnload, (hipModule_t))                                                                                  \
    X(hipModuleGetFunction, (hipFunction_t *, hipModule_t, const char *))                                              \
    X(hipModuleGetGlobal, (hipDeviceptr_t *, size_t *, hipModule_t, const char *))                                     \
    X(hipModuleLaunchKernel, (hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
                              hipStream_t, void **, void **))                                                          \
    X(hipStreamSynchronize, (hipStream_t))                                                                             \
    X(hipStreamIsCapturing, (hipStream_t, hipStreamCaptureStatus *))                                                   \
    X(hipThreadExchangeStreamCaptureMode, (hipStreamCaptureMode *))                                                    \
    X(hipMalloc, (void **, size_t))                                                                                    \
    X(hipFree, (void *))                                                                                               \
    X(hipMemset, (void *, int, size_t))                                                                                \
    X(hipMemcpy, (void *, const void *, size_t, hipMemcpyKind))                                                        \
    X(hipEventCreate, (hipEvent_t *))                                                                                  \
    X(hipEventRecord, (hipEvent_t, hipStream_t))                                                                       \
    X(hipEventSynchronize, (hipEvent_t))                                                                               \
    X(hipEventElapsedTime, (float *, hipEvent_t, hipEvent_t))                                                          \
    X(hipEventDestroy, (hipEvent_t))                                                                                   \
    X(hipGetLastError, (void))

// From ROCm 5.5 on.
#define HIP_COOPERATIVE_FUNCTIONS(X)                                                                                   \
    X(hipModuleLaunchCooperativeKernel,                                                                                \
      (hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, hipStream_t, void **))     \
    X(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int *, hipFunction_t, int, size_t))                         \
    X(hipDeviceGetAttribute, (int *, hipDeviceAttribute_t, int))

// Each returns a const char *.
#define HIP_TEXT_FUNCTIONS(X) X(hipGetErrorName, (hipError_t)) X(hipGetErrorString, (hipError_t))

#ifndef KJIT_VENDOR_TYPES
typedef unsigned hipError_t, hipPointer_attribute, hipMemcpyKind, hipStreamCaptureMode, hipStreamCaptureStatus,
    hipDeviceAttribute_t;
typedef void *hipDeviceptr_t;
typedef struct hipDeviceProp_t hipDeviceProp_t;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
#define HIP_ENUMERATOR(name, value) name = (value),
enum { HIP_CONSTANTS(HIP_ENUMERATOR) };
#endif
