#include "blend.h"
#include <torch/extension.h>

template <typename scalar_t>
__global__ void blend_kernel(const torch::PackedTensorAccessor<scalar_t, 3, torch::RestrictPtrTraits, size_t> corners,
                             const torch::PackedTensorAccessor<scalar_t, 2, torch::RestrictPtrTraits, size_t> where,
                             torch::PackedTensorAccessor<scalar_t, 2, torch::RestrictPtrTraits, size_t> out) {
    const int cube = blockIdx.x * blockDim.x + threadIdx.x; // 每个线程负责一个输出
    const int channel = blockIdx.y * blockDim.y + threadIdx.y;
    if (cube >= corners.size(0) || channel >= corners.size(2)) return;

    scalar_t sum = 0;
    for (int corner = 0; corner < 8; ++corner) {
        scalar_t weight = 1;
        for (int axis = 0; axis < 3; ++axis) {
            const scalar_t t = (where[cube][axis] + 1) / 2;
            weight *= (corner >> (2 - axis)) & 1 ? t : 1 - t;
        }
        sum += weight * corners[cube][corner][channel];
    }
    out[cube][channel] = sum;
}

torch::Tensor blend(torch::Tensor corners, torch::Tensor where) {
    REQUIRE_GPU(corners);
    REQUIRE_GPU(where);
    REQUIRE_DENSE(corners);
    const int cubes = corners.size(0), channels = corners.size(2);
    torch::Tensor out = torch::zeros({cubes, channels}, corners.options());

    const dim3 threads(16, 16);
    const dim3 blocks((cubes + threads.x - 1) / threads.x, (channels + threads.y - 1) / threads.y);
    AT_DISPATCH_FLOATING_TYPES(corners.scalar_type(), "blend", ([&] {
                                   blend_kernel<scalar_t><<<blocks, threads>>>(
                                       corners.packed_accessor<scalar_t, 3, torch::RestrictPtrTraits, size_t>(),
                                       where.packed_accessor<scalar_t, 2, torch::RestrictPtrTraits, size_t>(),
                                       out.packed_accessor<scalar_t, 2, torch::RestrictPtrTraits, size_t>());
                               }));
    return out;
}
