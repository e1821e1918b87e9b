#pragma once

namespace at::cuda {
template <class Count> __device__ __forceinline__ Count ATenCeilDiv(Count total, Count each) {
    return (total + each - 1) / each;
}
} // namespace at::cuda
