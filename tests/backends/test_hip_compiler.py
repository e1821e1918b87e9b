"""What the real hiprtc makes, as LLVM's own tools read it."""

import re
import subprocess

import numpy as np
import pytest

import kjit
from support import ROOT
from toolchains import needs_hiprtc, tool

MACHINES = {"gfx90a": 0x3F, "gfx942": 0x4C, "gfx1100": 0x41}  # in a code object's ELF flags
HIP_SPELLED = """#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <hip/hip_bf16.h>
__global__ void k(float *x) {
    HIP_DYNAMIC_SHARED(float, copy)
    int t = hipThreadIdx_x + hipBlockIdx_x * hipBlockDim_x;
    copy[t] = __half2float(__float2half(x[t])) + __bfloat162float(__hip_bfloat16(1.0f));
    __syncthreads();
    float sum = copy[t];
    for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor(sum, step);
    x[t] = sum + __popcll(__ballot(t < 3));
}"""


def metadata(module, folder):
    """Each kernel's part of the code object's notes, by symbol."""
    path = folder / "module.co"
    path.write_bytes(module.binary)
    notes = subprocess.run([tool("llvm-readelf"), "--notes", path], check=True, capture_output=True, text=True).stdout
    parts = re.split(r"^  - ", notes, flags=re.MULTILINE)
    return {found[1]: part for part in parts if (found := re.search(r"\.symbol: +(\S+)\.kd", part))}, notes


@needs_hiprtc
@pytest.mark.parametrize("architecture", MACHINES)
@pytest.mark.parametrize("path", sorted(ROOT.glob("kernels/*.cu")), ids=lambda path: path.stem)
def test_each_example_has_the_target_and_arguments_asked_for(path, architecture, tmp_path):
    module = kjit.compile(path, target=architecture)
    assert (module.log, module.binary[48]) == ("", MACHINES[architecture])
    kernels, notes = metadata(module, tmp_path)
    assert re.search(rf"amdhsa.target: +amdgcn-amd-amdhsa--{architecture}$", notes, re.MULTILINE)
    assert len(kernels) == len(module.kernels) > 0
    for name in module.kernels:
        (part,) = (part for symbol, part in kernels.items() if symbol.startswith(f"_Z{len(name)}{name}"))
        ours = [
            (str(size), "global_buffer" if kind == "pointer" else "by_value")
            for _, _, kind, _, size, _ in module[name]._parameters
        ]
        assert re.findall(r"\.size: +(\d+)\s+\.value_kind: +(global_buffer|by_value)", part) == ours
        for figure, key in [("registers", "vgpr_count"), ("shared_bytes", "group_segment_fixed_size")]:
            assert module[name].resources[figure] == int(re.search(rf"\.{key}: +(\d+)", part)[1])


@needs_hiprtc
def test_features_reach_the_code_object(tmp_path):
    module = kjit.compile(HIP_SPELLED, target="gfx942:sramecc+:xnack-")
    assert "amdhsa--gfx942:sramecc+:xnack-" in metadata(module, tmp_path)[1]


def test_hip_spelling_runs_on_the_other_backends(launch):
    x = np.arange(32, dtype="f4")
    launch(HIP_SPELLED, 1, 32, x, shared=128)
    assert (x == 496 + 32 + 3).all()


def test_hip_spelling_needs_no_include():
    source = "__global__ void k(int *x) { x[hipThreadIdx_x] = __shfl_down(*x, 1); }"
    assert "shfl.sync.down" in kjit.compile(source, target="sm_90").k.ptx
    assert "shfl.sync.bfly" in kjit.compile(HIP_SPELLED, target="sm_90").k.ptx


@needs_hiprtc
def test_cuda_spelling_compiles_and_sees_warps_of_32():
    source = """#include <cuda_runtime.h>
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cuda_bf16.h>
    #include <math_constants.h>
    #include <algorithm>
    #include <array>
    #include <cmath>
    #include <cstdint>
    static_assert(warpSize == 32 && std::is_same_v<std::int64_t, long> && std::numeric_limits<float>::digits == 24);
    namespace cg = cooperative_groups;
    __device__ __noinline__ float helper(float x) { return std::max({x, std::sqrt(x), CUDART_INF_F, FLT_MAX}); }
    __global__ void k(float *x, __nv_bfloat16 *b, std::array<uint8_t, 2> bytes) {
        assert(__ballot_sync(0xffffffff, *x > 0) != __activemask());
        __syncwarp();
        atomicAdd((half *)x, __match_any_sync(0xffffffff, bytes[0] + 1));
        *b += __shfl_down_sync(0xffffffff, helper(__ldcs(x)), bytes[1]);
        *x = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), *x, cg::plus<float>());
        printf("%f", *x);
    }"""
    module = kjit.compile(source, target="gfx90a", flags=["--use_fast_math", "--fmad=false"])
    assert (module.kernels, module.log) == (["k"], "")
    assert module.k.signature == "k(float* x, __nv_bfloat16* b, std::array<unsigned char, 2ul> bytes)"
    kjit.compile("#include <hip/hip_runtime.h>\nstatic_assert(warpSize == 64);", target="gfx90a")


@needs_hiprtc
@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("gfx9999", "can't build for gfx9999; it knows .*gfx942"),
        ("gfx942 -x", "unknown target"),
        ("gfx1100:xnack+", "gfx1100"),
    ],
)
def test_an_architecture_that_hiprtc_does_not_know(target, message):
    with pytest.raises(kjit.Error, match=message):
        kjit.compile("__global__ void k() {}", target=target)


def test_without_rocm_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(kjit.Error, match=r"hiprtc was not found .* set ROCM_PATH"):
        kjit.compile("__global__ void k() {}", target="gfx90a")


def test_rocm_is_looked_for_in_amds_wheel(tmp_path, monkeypatch):
    (tmp_path / "_rocm_sdk_core/lib").mkdir(parents=True)
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(kjit.Error, match=f"hiprtc was not found under {tmp_path}/_rocm_sdk_core"):
        kjit.compile("__global__ void k() {}", target="gfx90a")


@needs_hiprtc
def test_fp8_and_dp4a_give_cudas_values():
    source = """#include <cuda_fp8.h>
    __global__ void folded(int *out) {
        bool converts = __nv_fp8_e4m3(0.3f).__x == 0x2a && (float)__nv_fp8_e5m2(-1e9) == -57344;
        bool adds = __dp4a(0x01ff0203, 0x02020202, 100) == 110 && __dp4a(0xffu, 2u, 0u) == 510;
        *out = converts && adds ? 0x600dc0de : 0;
    }
    __global__ void k(__nv_fp8_e4m3 *x, char4 *a, __half *h) {
        *x = __nv_fp8_e4m3(__dp4a(a[0], a[1], 0) * (float)*x), *h = (__half)*x;
    }"""
    assert (0x600DC0DE).to_bytes(4, "little") in kjit.compile(source, target="gfx942").binary


@needs_hiprtc
@pytest.mark.parametrize(("architecture", "light", "tiled"), [("gfx90a", (1024, 2), 8), ("gfx1100", (1024, 2), 32)])
def test_occupancy(architecture, light, tiled):
    source = """__global__ void light(int *x) { *x = 1; }
    __global__ __launch_bounds__(256) void tiled(int *x) {
        __shared__ int tile[8000];
        tile[x[0]] = 1, __syncthreads(), x[1] = tile[x[2]];
    }"""
    module = kjit.compile(source, target=architecture)
    figures = module.light.resources
    assert (figures["threads"], figures["blocks_per_multiprocessor"], figures["occupancy"]) == (*light, 1)
    assert module.tiled.resources["occupancy"] == tiled / (32 if architecture == "gfx90a" else 64)
