// Its own kernels take __device__ lambdas, which need nvcc. Extensions include it for what it brings in.
#include <ATen/ceil_div.h>
#include <ATen/cuda/ApplyGridUtils.cuh>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>
