// What a lazy object, the run-time inside it (runtime.c) and kjit agree on. Users keep lazy objects, and every later
// kjit must serve them, so all of this is a stored format.
//
// For a first use, the run-time starts `kjit first-use SYMBOL [sm_NN...]`, naming the process's GPUs. Its standard
// input is the recipe, and its standard output the reply.
#pragma once

#include <stdint.h>

#define KJIT_RECIPE_SECTION ".kjit_recipes"
#define KJIT_RECIPE_MAGIC "kjit recipe 1\0\0"

// After it come the path of the kjit that built the object, with its NUL, and then what only kjit reads.
typedef struct {
    char magic[16];
    uint64_t size;   // of the whole recipe
    uint64_t raises; // whether a failure is a C++ exception, rather than a message and a CUDA error
} KjitRecipeHead;

// After it come pairs of strings, ended by an empty one: a symbol as the object knows it, and as the module does.
// A failure has only its message there, and no module.
typedef struct {
    uint64_t size;          // of the whole reply
    uint64_t module_offset; // or 0
} KjitReplyHead;

// A lazy object's calls of the functions below go to the run-time's, which have this before their names.
#define KJIT_HOOK_PREFIX "__kjit1_"

#define KJIT_REGISTRATION_CALLS                                                                                        \
    "__cudaRegisterFatBinary __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaRegisterFunction "             \
    "__cudaRegisterVar"

// Every function of CUDA's runtime, up to 13.5, that is given a kernel or a device variable. Each has the place of that
// argument, from 0, and how it holds the address.
// clang-format off
#define KJIT_STREAM_CALLS(X, suffix, synchronous_suffix) \
    X(cudaLaunchKernel##suffix, 0, itself) \
    X(cudaLaunchCooperativeKernel##suffix, 0, itself) \
    X(cudaLaunchKernelExC##suffix, 1, itself) \
    X(cudaMemcpyToSymbol##synchronous_suffix, 0, itself) \
    X(cudaMemcpyFromSymbol##synchronous_suffix, 1, itself) \
    X(cudaMemcpyToSymbolAsync##suffix, 0, itself) \
    X(cudaMemcpyFromSymbolAsync##suffix, 1, itself)
#define KJIT_SYMBOL_CALLS(X) \
    KJIT_STREAM_CALLS(X, , ) \
    KJIT_STREAM_CALLS(X, _ptsz, _ptds) \
    X(__cudaGetKernel, 1, itself) \
    X(cudaFuncGetAttributes, 1, itself) \
    X(cudaFuncGetName, 1, itself) \
    X(cudaFuncGetParamCount, 0, itself) \
    X(cudaFuncGetParamInfo, 0, itself) \
    X(cudaFuncSetAttribute, 0, itself) \
    X(cudaFuncSetCacheConfig, 0, itself) \
    X(cudaFuncSetSharedMemConfig, 0, itself) \
    X(cudaGetFuncBySymbol, 1, itself) \
    X(cudaGetKernel, 1, itself) \
    X(cudaGetSymbolAddress, 1, itself) \
    X(cudaGetSymbolSize, 1, itself) \
    X(cudaKernelSetAttributeForDevice, 0, itself) \
    X(cudaOccupancyAvailableDynamicSMemPerBlock, 1, itself) \
    X(cudaOccupancyMaxActiveBlocksPerMultiprocessor, 1, itself) \
    X(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 1, itself) \
    X(cudaOccupancyMaxActiveClusters, 1, itself) \
    X(cudaOccupancyMaxPotentialClusterSize, 1, itself) \
    X(cudaGraphAddMemcpyNodeToSymbol, 4, itself) \
    X(cudaGraphAddMemcpyNodeFromSymbol, 5, itself) \
    X(cudaGraphMemcpyNodeSetParamsToSymbol, 1, itself) \
    X(cudaGraphMemcpyNodeSetParamsFromSymbol, 2, itself) \
    X(cudaGraphExecMemcpyNodeSetParamsToSymbol, 2, itself) \
    X(cudaGraphExecMemcpyNodeSetParamsFromSymbol, 3, itself) \
    X(cudaLaunchCooperativeKernelMultiDevice, 0, first_member) \
    X(cudaGraphAddKernelNode, 4, first_member) \
    X(cudaGraphKernelNodeSetParams, 1, first_member) \
    X(cudaGraphExecKernelNodeSetParams, 2, first_member) \
    X(cudaGraphAddNode, has_edge_data() ? 5 : 4, node_kernel) \
    X(cudaGraphAddNode_v2, 5, node_kernel) \
    X(cudaGraphNodeSetParams, 1, node_kernel) \
    X(cudaGraphExecNodeSetParams, 2, node_kernel)
// clang-format on
