"""Build one ordinary PyTorch extension with a given loader, check its result, print its times.

    run.py LOADER CASE      LOADER: a module with load() and load_inline(), such as torch.utils.cpp_extension
    run.py LOADER CASE --load-only
    run.py --list

The last line is JSON: seconds inside load(), seconds from load() to the first synchronised result,
and microseconds of host time for one call on tiny inputs. Only cpu_op runs without a GPU, but all load.
"""

import importlib
import json
import sys
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent


def files(*names):
    return [str(HERE / name) for name in names]


def cpu_op(loader):
    x, y = torch.randint(99, (3,)), torch.randint(99, (3,))
    yield
    module = LOADS["cpu_op"](loader)
    yield
    torch.testing.assert_close(module.plus(x, y), x + y)
    yield lambda: module.plus(x, y)


def int_add(loader):
    x, y = torch.randint(99, (2, 77), dtype=torch.int32, device="cuda")
    want = (x + y).cpu()
    yield
    module = LOADS["int_add"](loader)
    yield
    torch.testing.assert_close(module.total(x, y).cpu(), want)
    yield lambda: module.total(x, y)


def add2(loader):
    x, y, out = torch.rand(3, 100_003, device="cuda")
    want = (x + y).cpu()
    yield
    module = LOADS["add2"](loader)
    yield
    module.pairsum(out, x, y, x.numel())
    torch.testing.assert_close(out.cpu(), want)
    out.copy_(y)
    torch.ops.pairs.pairsum(out, x, y, x.numel())
    torch.testing.assert_close(out.cpu(), want)
    yield lambda: module.pairsum(out, x, y, 8)


def trilinear(loader):
    corners, where = torch.rand(1001, 8, 37), torch.rand(1001, 3) * 2 - 1
    ends = torch.stack([1 - where, 1 + where], dim=2) / 2
    weights = torch.einsum("ni,nj,nk->nijk", *ends.unbind(1)).reshape(-1, 8, 1)
    want = (weights * corners).sum(1)
    corners, where = corners.cuda(), where.cuda()
    yield
    module = LOADS["trilinear"](loader)
    yield
    torch.testing.assert_close(module.blend(corners, where).cpu(), want)
    few = corners[:2], where[:2]
    yield lambda: module.blend(*few)


ROW_SUM = r"""
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

template <int THREADS>
__global__ void row_sum_kernel(const float *__restrict__ in, float *__restrict__ out, int width) {
    __shared__ float partial[THREADS / 32];
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += THREADS) sum += in[(size_t)blockIdx.x * width + i];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(0xffffffff, sum, d);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int w = 1; w < THREADS / 32; ++w) sum += partial[w];
        out[blockIdx.x] = sum;
    }
}

torch::Tensor row_sum(torch::Tensor in) {
    TORCH_CHECK(in.dim() == 2, "expected a matrix, got ", in.dim(), " dimensions");
    const c10::cuda::CUDAGuard guard(in.device());
    in = in.contiguous();
    auto out = torch::empty({in.size(0)}, in.options());
    row_sum_kernel<128><<<in.size(0), 128, 0, at::cuda::getCurrentCUDAStream()>>>(
        in.data_ptr<float>(), out.data_ptr<float>(), in.size(1));
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return out;
}
"""


def inline(loader):
    matrix = torch.rand(33, 517)
    want, matrix = matrix.sum(1), matrix.cuda()
    yield
    module = LOADS["inline"](loader)
    yield
    torch.testing.assert_close(module.row_sum(matrix).cpu(), want)
    yield lambda: module.row_sum(matrix)


LOADS = {
    "cpu_op": lambda loader: loader.load(name="cpu_op", sources=files("cpu_op/op.cpp"), extra_cflags=["-O0", "-g"]),
    "int_add": lambda loader: loader.load(name="int_add", sources=files("int_add/module.cpp", "int_add/sum.cu")),
    "add2": lambda loader: loader.load(
        name="add2",
        sources=files("add2/binding/ops.cpp", "add2/kernel/pairsum.cu"),
        extra_include_paths=files("add2/include"),
    ),
    "trilinear": lambda loader: loader.load(
        name="trilinear",
        sources=files("trilinear/ext.cpp", "trilinear/blend.cu"),
        extra_cflags=["-O2"],
        extra_cuda_cflags=["-O2"],
    ),
    "inline": lambda loader: loader.load_inline(
        name="inline_rows",
        cpp_sources="torch::Tensor row_sum(torch::Tensor in);",
        cuda_sources=ROW_SUM,
        functions=["row_sum"],
    ),
}

# Each case yields three times: inputs ready, module loaded, result checked (with a call to time).
CASES = {case.__name__: case for case in (cpu_op, int_add, add2, trilinear, inline)}


def measure(loader, case):
    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # its first use imports modules
    steps = case(loader)
    next(steps)
    start = time.perf_counter()
    next(steps)
    loaded = time.perf_counter()
    call = next(steps)
    checked = time.perf_counter()
    rounds = []
    for _ in range(21):
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        begin = time.perf_counter()
        for _ in range(200):
            call()
        rounds.append((time.perf_counter() - begin) / 200)
    return {
        "load_s": round(loaded - start, 4),
        "first_result_s": round(checked - start, 4),
        "call_us": round(sorted(rounds)[10] * 1e6, 2),
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["--list"]:
        print(*CASES)
    elif sys.argv[3:] == ["--load-only"]:
        loader, start = importlib.import_module(sys.argv[1]), time.perf_counter()
        LOADS[sys.argv[2]](loader)
        print(json.dumps({"load_s": round(time.perf_counter() - start, 4)}))
    elif len(sys.argv) == 3 and sys.argv[2] in CASES:
        times = measure(importlib.import_module(sys.argv[1]), CASES[sys.argv[2]])
        print(json.dumps({"loader": sys.argv[1], "case": sys.argv[2], **times}))
    else:
        sys.exit(__doc__)
