"""Clusters, cooperative and dependent launches, and tensor maps."""

import numpy as np
import pytest

import kjit
from support import ROOT
from toolchains import needs_cccl

MATMUL = ROOT / "kernels/hopper/matmul_tma.cu"
GROUPS = """#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void neighbour(int *out) {
    __shared__ int mine;
    cg::cluster_group cluster = cg::this_cluster();
    mine = blockIdx.x;
    cluster.sync();
    out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
    cluster.sync();
}
__global__ void __cluster_dims__(2, 1, 1) paired(int *out) { out[blockIdx.x] = cg::this_cluster().num_blocks(); }
__device__ __noinline__ void meet() { cg::this_grid().sync(); }
__global__ void reverse(int *x) { int mine = x[blockIdx.x]; meet(); x[gridDim.x - 1 - blockIdx.x] = mine; }
__global__ void count(int *x) { atomicAdd(x, cg::this_grid().thread_rank()); }
"""
CHAIN = """__global__ void first(volatile int *x) {
    cudaTriggerProgrammaticLaunchCompletion();
    for (long long start = clock64(); !x[1] && clock64() - start < x[3] * 1000000LL;) {}
    x[0] = 1 + x[1];
}
__global__ void second(volatile int *x) { x[1] = 1; cudaGridDependencySynchronize(); x[2] = x[0]; }"""
TILE = """#include <cuda.h>
struct Job { CUtensorMap map; float *out; };
__global__ void tile(const __grid_constant__ Job job) {
    __shared__ alignas(128) float box[8];
    __shared__ uint64_t barrier;
    unsigned to = __cvta_generic_to_shared(box), at = __cvta_generic_to_shared(&barrier), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {4, 2}], [%0];"
                 :: "r"(at), "r"(to), "l"(&job.map) : "memory");
    while (!done) asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                               : "=r"(done) : "r"(at) : "memory");
    for (int i = 0; i < 8; i++) job.out[i] = box[i];
}"""


@pytest.fixture
def torch():
    import torch

    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("this GPU is not sm_90")
    return torch


@pytest.mark.parametrize("flags", [[], ["-G"]])
def test_a_kernel_that_syncs_its_grid_is_known(flags):
    module = kjit.compile(GROUPS + "__global__ void sync() { cg::this_grid().sync(); }", target="sm_90", flags=flags)
    assert [name for name in module.kernels if module[name].cooperative] == ["reverse", "sync"]


@pytest.mark.parametrize(
    ("target", "grid", "cluster", "message"),
    [
        ("sm_90", 3, 2, r"grid \(3, 1, 1\) is not a whole number of clusters of \(2, 1, 1\)"),
        ("sm_90", 32, 32, "1 to 16 blocks"),
        ("sm_90", 2, 0, "1 to 16 blocks"),
        ("sm_80", 2, 2, "clusters need sm_90 or later, and it was built for sm_80"),
        ("cpu", 2, 2, "clusters need sm_90"),
    ],
)
def test_a_bad_cluster_is_refused(target, grid, cluster, message):
    with pytest.raises(kjit.LaunchError, match=message):
        kjit.compile("__global__ void k() {}", target=target).k(grid=grid, block=1, cluster=cluster, stream=0)


@pytest.mark.parametrize("include", ["", "#include <cuda_device_runtime_api.h>\n"])
def test_the_calls_of_a_dependent_launch_need_no_include(include):
    assert "griddepcontrol.wait" in kjit.compile(include + CHAIN, target="sm_90").second.ptx


def test_cpu_runs_launches_in_order_and_as_many_blocks_as_it_has_cores():
    module, x = kjit.compile(CHAIN, target="cpu"), np.zeros(4, "int32")
    module.first(x, grid=1, block=1, cluster=1, cooperative=True)
    module.second[1, 1](x, dependent=True)
    assert x[2] == 1
    with pytest.raises(kjit.LaunchError, match="one on each core"):
        module.second[5000, 1](x, cooperative=True)


def aligned(*shape):
    memory = np.zeros(int(np.prod(shape)) + 4, "float32")
    return memory[-memory.ctypes.data % 16 // 4 :][: int(np.prod(shape))].reshape(shape)


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "message"),
    [
        (aligned(8, 6), (4, 4), 0, "stride of dimension 0 is 24 bytes, and must be a multiple of 16"),
        (aligned(8, 8).T, (4, 4), 0, "last dimension must be contiguous"),
        (aligned(8, 8)[:, 1:], (4, 4), 0, "not aligned to 16 bytes"),
        (aligned(8, 8), (4, 3), 0, "last dimension is 12 bytes, and must be a multiple of 16"),
        (aligned(8, 8), (257, 4), 0, "257 elements in dimension 0, and must have 1 to 256"),
        (aligned(8, 8), (256, 256), 0, "more than a block's shared memory"),
        (aligned(8, 8), (4, 64), 128, "256 bytes, which is more than the swizzle of 128"),
        (aligned(8, 8), (4, 4), 16, "0, 32, 64 or 128 bytes, not 16"),
        (aligned(8, 8), 4, 0, "box has 1 dimensions, and the tensor 2"),
        (aligned(0, 8), (4, 4), 0, "dimension 0 has 0 elements"),
        (aligned(1, 1, 1, 1, 1, 4), (1, 1, 1, 1, 1, 4), 0, "1 to 5 dimensions, not 6"),
        (aligned(8, 8), (4, 4), 32, "memory of an NVIDIA GPU"),
    ],
)
def test_a_tensor_maps_limits_are_checked_in_words(array, box, swizzle, message):
    with pytest.raises(TypeError, match=message):
        kjit.tensor_map(array, box, swizzle)


def test_the_matmul_builds_and_asks_for_tensor_maps():
    module = kjit.compile(MATMUL, target="sm_90a")
    assert (module.log, module.matmul_tma.resources["spill_store_bytes"]) == ("", 0)
    with pytest.raises(TypeError, match=r"argument 1 .*kjit\.tensor_map"):
        module.matmul_tma[1, 1](object(), None, None, 1, 1, 1)


@pytest.mark.gpu
@needs_cccl
def test_clusters(torch):
    module, out = kjit.compile(GROUPS), torch.zeros(16, dtype=torch.int32, device="cuda")
    for size in (2, 16):
        module.neighbour(out, grid=16, block=1, cluster=size)
        assert out.tolist() == [i // size * size + (i + 1) % size for i in range(16)]
    module.paired[16, 1](out)
    assert out.tolist() == [2] * 16
    with pytest.raises(kjit.LaunchError, match=r"not a whole number of its __cluster_dims__ \(2, 1, 1\)"):
        module.paired[3, 1](out)
    with pytest.raises(kjit.LaunchError, match=r"its __cluster_dims__ are \(2, 1, 1\), not \(4, 1, 1\)"):
        module.paired[4, 1](out, cluster=4)


@pytest.mark.gpu
def test_a_cooperative_launch_is_chosen_unasked(torch):
    module, x = kjit.compile(GROUPS), torch.arange(100, dtype=torch.int32, device="cuda")
    module.reverse[100, 32](x)
    assert x.tolist() == list(reversed(range(100)))
    for kernel, settings in [(module.reverse, {}), (module.count, {"cooperative": True})]:
        with pytest.raises(kjit.LaunchError, match=r"at most \d+ of this size fit .*not 100000"):
            kernel(x, grid=100000, block=32, **settings)


@pytest.mark.gpu
@pytest.mark.parametrize("dependent", [False, True])
def test_a_dependent_launch_starts_early(torch, dependent):
    module, x = kjit.compile(CHAIN), torch.tensor([0, 0, 0, 200], dtype=torch.int32, device="cuda")
    module.second[1, 1](x.clone())  # loading a kernel may wait for the GPU
    module.first[1, 1](x)
    module.second(x, grid=1, block=1, dependent=dependent)
    assert x[2].item() == 1 + dependent


@pytest.mark.gpu
@needs_cccl
def test_a_runner_has_attributes_and_tensor_maps(torch):
    with kjit.Runner("cuda") as runner:
        module, x = runner.load(GROUPS), runner.upload(np.zeros(4, "int32"))
        module.neighbour(x, grid=4, block=1, cluster=2)
        module.reverse[4, 1](x)
        assert x.read().tolist() == [2, 3, 0, 1]
        grid, out = runner.upload(np.arange(24, dtype="float32").reshape(3, 8)), runner.upload(np.ones(8, "float32"))
        runner.load(TILE).tile[1, 1]({"map": kjit.tensor_map(grid, (2, 4)), "out": out})
        assert out.read().tolist() == [20, 21, 22, 23, 0, 0, 0, 0]


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n", "k", "compiled"), [(1, 1, 8, 0), (300, 520, 1000, 0), (512, 512, 512, 1)])
def test_the_matmul_agrees_with_pytorch(torch, m, n, k, compiled):
    kernel = kjit.compile(MATMUL, flags=["-arch=sm_90a"]).matmul_tma

    def matmul(a, b):
        c = torch.empty(m, n, device="cuda")
        maps = kjit.tensor_map(a, box=(128, 64), swizzle=128), kjit.tensor_map(b, box=(128, 64), swizzle=128)
        kernel(*maps, c, m, n, k, grid=(2 * -(-m // 256), -(-n // 256)), block=384, shared=197632, cluster=2)
        return c

    torch.manual_seed(0)
    a, b = (torch.randn(rows, k, device="cuda").bfloat16() for rows in (m, n))
    c = (torch.compile(matmul, fullgraph=True) if compiled else matmul)(a, b)
    torch.testing.assert_close(c, torch.matmul(a.double(), b.double().T).float(), atol=1e-3, rtol=1e-4)
