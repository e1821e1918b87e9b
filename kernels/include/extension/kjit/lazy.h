// What the daemon and a lazy library's helper (helpers/lazy.cpp) agree on.
#pragma once

// As it delivers the library, the daemon writes libkjit's path and then the build's settings here, each with its NUL.
#define KJIT_SETTINGS_MARK "kjit: room for a lazy build's settings."
enum { KJIT_SETTINGS_BYTES = 64 << 10 };

// The CUDA runtime's functions that take a kernel's address, which the linker sends through the helper. Each has its
// name, its parameters, and those as arguments. These are all of CUDA 13.5's, but for those that take the address
// inside a struct (daemon/extension/lazy/choice.c).
// clang-format off
#define KJIT_LAUNCH_CALLS(X, suffix) \
    X(cudaLaunchKernel##suffix, (Address kernel, Extent grid, Extent block, Address values, size_t bytes, Address stream), \
      (kernel, grid, block, values, bytes, stream)) \
    X(cudaLaunchCooperativeKernel##suffix, \
      (Address kernel, Extent grid, Extent block, Address values, size_t bytes, Address stream), \
      (kernel, grid, block, values, bytes, stream)) \
    X(cudaLaunchKernelExC##suffix, (Address launch, Address kernel, Address values), (launch, kernel, values))
#define KJIT_KERNEL_CALLS(X) \
    KJIT_LAUNCH_CALLS(X, ) \
    KJIT_LAUNCH_CALLS(X, _ptsz) \
    X(cudaFuncGetAttributes, (Address out, Address kernel), (out, kernel)) \
    X(cudaFuncGetName, (Address out, Address kernel), (out, kernel)) \
    X(cudaFuncGetParamCount, (Address kernel, Address out), (kernel, out)) \
    X(cudaFuncGetParamInfo, (Address kernel, size_t place, Address offset, Address size), (kernel, place, offset, size)) \
    X(cudaFuncSetAttribute, (Address kernel, int which, int value), (kernel, which, value)) \
    X(cudaFuncSetCacheConfig, (Address kernel, int value), (kernel, value)) \
    X(cudaFuncSetSharedMemConfig, (Address kernel, int value), (kernel, value)) \
    X(cudaGetFuncBySymbol, (Address out, Address kernel), (out, kernel)) \
    X(cudaGetKernel, (Address out, Address kernel), (out, kernel)) \
    X(cudaKernelSetAttributeForDevice, (Address kernel, int which, int value, int device), (kernel, which, value, device)) \
    X(cudaOccupancyAvailableDynamicSMemPerBlock, (Address out, Address kernel, int blocks, int threads), \
      (out, kernel, blocks, threads)) \
    X(cudaOccupancyMaxActiveBlocksPerMultiprocessor, (Address out, Address kernel, int threads, size_t bytes), \
      (out, kernel, threads, bytes)) \
    X(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, \
      (Address out, Address kernel, int threads, size_t bytes, unsigned flags), (out, kernel, threads, bytes, flags)) \
    X(cudaOccupancyMaxActiveClusters, (Address out, Address kernel, Address launch), (out, kernel, launch)) \
    X(cudaOccupancyMaxPotentialClusterSize, (Address out, Address kernel, Address launch), (out, kernel, launch))
// clang-format on
