// The part of the CUDA driver API that kjit calls. tests/backends/test_vendor_headers.py holds it against cuda.h.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CUDA_CONSTANTS(X)                                                                                              \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                                     \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                                       \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                                                               \
    X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720)                                                                    \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                                    \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                                \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                                \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                                       \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                                                      \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                                                                          \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                              \
    X(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, 10)                                                                  \
    X(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 11)                                                                    \
    X(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 12)                                                                   \
    X(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 13)                                                                    \
    X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)                                                         \
    X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                                                                              \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                                                        \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                                                        \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                                                \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_INT32, 3)                                                                                \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_INT64, 5)                                                                                \
    X(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                                                              \
    X(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                                                              \
    X(CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8)                                                                              \
    X(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                                                             \
    X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                                                \
    X(CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                                                                   \
    X(CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                                                    \
    X(CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                                                    \
    X(CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                                                   \
    X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                                           \
    X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                                                                            \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                                          \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                                          \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)

// Each returns a CUresult.
#define CUDA_FUNCTIONS(X)                                                                                              \
    X(cuInit, (unsigned))                                                                                              \
    X(cuGetErrorName, (CUresult, const char **))                                                                       \
    X(cuGetErrorString, (CUresult, const char **))                                                                     \
    X(cuDeviceGet, (CUdevice *, int))                                                                                  \
    X(cuDeviceGetName, (char *, int, CUdevice))                                                                        \
    X(cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                                                     \
    X(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                                                               \
    X(cuCtxGetCurrent, (CUcontext *))                                                                                  \
    X(cuCtxSetCurrent, (CUcontext))                                                                                    \
    X(cuCtxGetDevice, (CUdevice *))                                                                                    \
    X(cuCtxSynchronize, (void))                                                                                        \
    X(cuPointerGetAttribute, (void *, CUpointer_attribute, CUdeviceptr))                                               \
    X(cuModuleLoadData, (CUmodule *, const void *))                                                                    \
    X(cuModuleUnload, (CUmodule))                                                                                      \
    X(cuModuleGetFunction, (CUfunction *, CUmodule, const char *))                                                     \
    X(cuModuleGetGlobal_v2, (CUdeviceptr *, size_t *, CUmodule, const char *))                                         \
    X(cuFuncGetAttribute, (int *, CUfunction_attribute, CUfunction))                                                   \
    X(cuFuncSetAttribute, (CUfunction, CUfunction_attribute, int))                                                     \
    X(cuLaunchKernel,                                                                                                  \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **))  \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, CUfunction, int, size_t))                                   \
    X(cuStreamSynchronize, (CUstream))                                                                                 \
    X(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *))                                                        \
    X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *))                                                      \
    X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                                          \
    X(cuMemFree_v2, (CUdeviceptr))                                                                                     \
    X(cuMemsetD8_v2, (CUdeviceptr, unsigned char, size_t))                                                             \
    X(cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                                                            \
    X(cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                                                                  \
    X(cuEventCreate, (CUevent *, unsigned))                                                                            \
    X(cuEventRecord, (CUevent, CUstream))                                                                              \
    X(cuEventSynchronize, (CUevent))                                                                                   \
    X(cuEventElapsedTime, (float *, CUevent, CUevent))                                                                 \
    X(cuEventDestroy_v2, (CUevent))

// From the drivers of CUDA 12 on.
#define CUDA_OPTIONAL_FUNCTIONS(X)                                                                                     \
    X(cuLaunchKernelEx, (const CUlaunchConfig *, CUfunction, void **, void **))                                        \
    X(cuTensorMapEncodeTiled,                                                                                          \
      (CUtensorMap *, CUtensorMapDataType, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,     \
       const uint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill))

#define CUDA_LAYOUTS(X)                                                                                                \
    X(sizeof(CUlaunchAttribute), 72)                                                                                   \
    X(offsetof(CUlaunchAttribute, value), 8)                                                                           \
    X(sizeof(CUlaunchConfig), 56)                                                                                      \
    X(offsetof(CUlaunchConfig, sharedMemBytes), 24) X(offsetof(CUlaunchConfig, attrs), 40) X(sizeof(CUtensorMap), 128)

#ifndef KJIT_VENDOR_TYPES
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUpointer_attribute, CUstreamCaptureMode,
    CUstreamCaptureStatus, CUtensorMapDataType, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
    CUtensorMapFloatOOBfill;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct {
    _Alignas(128) uint64_t opaque[16];
} CUtensorMap;
typedef struct {
    unsigned id;
    _Alignas(8) unsigned value[16];
} CUlaunchAttribute;
typedef struct {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    CUstream hStream;
    CUlaunchAttribute *attrs;
    unsigned numAttrs;
} CUlaunchConfig;
#define CUDA_LAYOUT_HOLDS(measure, value) _Static_assert((measure) == (value), #measure);
CUDA_LAYOUTS(CUDA_LAYOUT_HOLDS)
#define CUDA_ENUMERATOR(name, value) name = (value),
enum { CUDA_CONSTANTS(CUDA_ENUMERATOR) };
#endif
