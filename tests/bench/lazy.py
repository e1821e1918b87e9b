"""Edits of files that nvcc has whole, and the cost of a launch in a lazy build.

Arguments pick some of the parts: edits, launch.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from report import duration, empty_caches, medians, race, row, start_table, surviving
from support import BUILD, HAS_GPU

CUTE = """#include <torch/extension.h>
#include <cute/tensor.hpp>
using namespace cute;
template <int K> __global__ void tile_product(const half_t *a, const half_t *b, float *c) {
    auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{});
    auto own = mma.get_slice(threadIdx.x);
    auto left = own.partition_A(make_tensor(make_gmem_ptr(a), Shape<_128, Int<K>>{}, LayoutRight{}));
    auto right = own.partition_B(make_tensor(make_gmem_ptr(b), Shape<_128, Int<K>>{}, LayoutRight{}));
    auto out = own.partition_C(make_tensor(make_gmem_ptr(c), Shape<_128, _128>{}, LayoutRight{}));
    auto x = own.make_fragment_A(left);
    auto y = own.make_fragment_B(right);
    auto sum = own.make_fragment_C(out);
    copy(left, x);
    copy(right, y);
    fill(sum, DEVICE_EDIT);
    gemm(mma, x, y, sum);
    copy(sum, out);
}
void f(torch::Tensor a, torch::Tensor b, torch::Tensor c) {
    TORCH_CHECK(a.size(0) == 128, "edit HOST_EDIT");
    tile_product<64><<<1, 128>>>((half_t *)a.data_ptr(), (half_t *)b.data_ptr(), c.data_ptr<float>());
}
"""
LAMBDA = """#include <torch/extension.h>
template <class F> __global__ void each(int n, F f) { if (threadIdx.x < n) f(threadIdx.x); }
void f(torch::Tensor x) {
    float *p = x.data_ptr<float>();
    each<<<1, 32 * HOST_EDIT>>>(x.numel(), [=] __device__(int i) { p[i] += DEVICE_EDIT; });
}
"""
LAUNCHES = """#include <chrono>
#include <cstdio>
template <int N> __global__ void add(int *x) { *x += N; }
template <int N> void launch_from(int wanted, int *x) {
    if (wanted == N) add<N><<<1, 1>>>(x);
    else if constexpr (N < 200) launch_from<N + 1>(wanted, x);
}
int main(int count, char **) {
    const int launches = 100000;
    int *x, sum;
    cudaMalloc(&x, sizeof *x);
    cudaMemset(x, 0, sizeof *x);
    launch_from<1>(count, x);
    cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; i++) launch_from<1>(count, x);
    cudaMemcpy(&sum, x, sizeof sum, cudaMemcpyDefault);
    printf("%g", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches);
    return sum != launches + 1;
}
"""


def stages_of_edits(folder, name, text, **options):
    """The processor seconds of each stage: of a second build, then after an edit of device code, then of host code."""
    from kjit.cpp_extension import build

    source = folder / f"{name}.cu"
    for device, host in ((1, 1), (2, 2), (3, 2), (3, 3)):
        source.write_text(text.replace("DEVICE_EDIT", str(device)).replace("HOST_EDIT", str(host)))
        stages = build(name, [source], **options).files[0].stages
        if device > 1:
            yield stages


def listed(stages):
    return ", ".join(f"{name} {duration(seconds)}" for name, seconds in stages.items() if seconds >= 0.05)


def measure_edits(folder):
    cutlass = Path(importlib.util.find_spec("cutlass_library").submodule_search_locations[0]) / "source/include"
    _, kernel, host = stages_of_edits(folder, "cute", CUTE, extra_include_paths=[str(cutlass)])
    whole, own = sum(kernel.values()), kernel["cicc"] + kernel["ptxas"]
    ours = f"{duration(whole)} ({whole / own:.1f}x)"
    row("an edit of a CuTe kernel", ours, listed(kernel), "1.2x its cicc and ptxas", whole <= 1.2 * own)
    row("an edit of its host code", duration(sum(host.values())), listed(host), "no ptxas", not host.get("ptxas"))
    _, edit, _ = stages_of_edits(folder, "lambda", LAMBDA, extra_cuda_cflags=["--extended-lambda"])
    row("an edit of a __device__ lambda", duration(sum(edit.values())), listed(edit), "none", None)


def measure_launch(folder):
    """One instance of 200, so that the others are still there to be looked through."""
    if not HAS_GPU:
        return
    (folder / "launches.cu").write_text(LAUNCHES)
    command = ["nvcc", "-O2", "-std=c++17", "-arch=native", "launches.cu", "-o"]
    subprocess.run([*command, "nvcc"], cwd=folder, check=True)
    subprocess.run([BUILD / "bin/kjit", *command, "kjit"], cwd=folder, env={**os.environ, "KJIT_LAZY": "1"}, check=True)
    programs = {name: lambda name=name: float(subprocess.check_output([folder / name])) for name in ("kjit", "nvcc")}
    race("a launch in a lazy build", medians(programs, rounds=5), "within 2% of an eager build's", 1.02)


PARTS = {"edits": measure_edits, "launch": measure_launch}


def main():
    if not shutil.which("nvcc"):
        print("nvcc is not on the PATH, so its stages are not measured")
        return
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
    with empty_caches() as folder:
        start_table("Edits and lazy launches")
        for name in sys.argv[1:] or PARTS:
            with surviving(name):
                PARTS[name](folder)


if __name__ == "__main__":
    main()
