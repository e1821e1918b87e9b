"""Compiling, cache hits and launches, beside bare NVRTC, CuPy, cuda.core and torch.cuda._compile_kernel.

With no GPU, it compiles for sm_90 without launching, and launches on `cpu`.
"""

import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import kjit
import peers
from report import duration, empty_caches, listing, medians, race, row, start_table, surviving, timed
from support import BUILD, HAS_GPU, ROOT

SMALL = """extern "C" __global__ void k(float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 128) out[i] = EDIT;
}"""
WITH_CUB = """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k(float *out) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(threadIdx.x == 7 ? EDIT : 0.0f);
    if (threadIdx.x == 0) *out = sum;
}"""
ADD = """extern "C" __global__ void add(const float *a, const float *b, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}"""
TEMPLATE = ADD.replace('extern "C"', "template <class T>").replace("float", "T")
LAUNCHES, FURTHER_HITS = 5_000, 15
DEVICE = "cuda" if HAS_GPU else "cpu"
edits = itertools.count(1000)


def edited(source, number):
    return source.replace("EDIT", f"{number}.0f")


def time_an_edit(source, build):
    """From a source that nobody has seen to its first launch, whose result must show the edit."""
    import torch

    number, out = next(edits), torch.zeros(peers.THREADS, device=DEVICE)
    if not HAS_GPU:
        return timed(lambda: kjit.compile(edited(source, number), target="sm_90"))
    torch.cuda.synchronize()
    start = time.perf_counter()
    launch = build(edited(source, number))
    launch(out)
    seconds = time.perf_counter() - start
    torch.cuda.synchronize()
    assert out[0].item() == number, "a stale result"
    return seconds


def editors(source, **more):
    builders = {"kjit": peers.with_kjit, **({**peers.DEFAULTS, **more} if HAS_GPU else {})}
    return {name: functools.partial(time_an_edit, source, build) for name, build in builders.items()}


def new_kernel():
    target = kjit.compile(ADD).target if HAS_GPU else "sm_90"
    contenders = editors(SMALL, **{"CuPy with --no-cache": lambda source: peers.with_cupy(source, "--no-cache")})
    rivals = list(contenders)
    contenders["bare NVRTC"] = lambda: timed(peers.bare_nvrtc, edited(SMALL, next(edits)), target)
    times = medians(contenders, rounds=21, warm_up=2)
    race("new small kernel, daemon running", times, "at most 1.1x bare NVRTC", 1.1, ["bare NVRTC"])
    race("the same, beside peers", times, "no slower than any", rivals=rivals)


def cub_edit():
    times = medians(editors(WITH_CUB), rounds=3)
    race("edit of a kernel that includes CUB", times, "4x faster than every peer's default, never stale", 1 / 4)


def hits_in_this_process(who):
    """Prints the seconds to each kernel's first launch, with the GPU's context already made."""
    import numpy

    out = numpy.zeros(peers.THREADS, "float32")
    if HAS_GPU:
        import cupy

        out = cupy.asarray(out)

    def first_launch(source):
        if who == "kjit":
            kernel = kjit.compile(source).k
            kernel[1, peers.THREADS](out)
        else:
            kernel = cupy.RawKernel(source, "k")
            kernel((1,), (peers.THREADS,), (out,))
        kept.append(kernel)

    kept = []
    print(json.dumps([timed(first_launch, edited(SMALL, number)) for number in range(1 + FURTHER_HITS)]))


def cache_hits():
    further = {}

    def in_new_process(who):
        first, *rest = json.loads(subprocess.check_output([sys.executable, __file__, who]))
        further.setdefault(who, []).append(statistics.median(rest))
        return first

    names = ["kjit", "CuPy"] if HAS_GPU else ["kjit"]
    first = medians({who: functools.partial(in_new_process, who) for who in names}, rounds=3)
    race("first cache hit of a new process, to its launch", first, "5x faster than CuPy's", 1 / 5)
    race("each further hit", {who: statistics.median(further[who][1:]) for who in first}, "no slower than CuPy's")


def per_launch(launch, wait):
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    wait()
    return (time.perf_counter() - start) / LAUNCHES


def peer_launches(a, b, out):
    """Each gets whatever can be prepared once: addresses, typed scalars, a configuration."""
    import numpy
    import torch

    launches, n = {}, numpy.int32(32)
    with surviving("CuPy"):
        import cupy

        raw, raw_arguments = cupy.RawKernel(ADD, "add"), (*map(cupy.from_dlpack, (a, b, out)), n)
        launches["CuPy"] = lambda: raw((1,), (32,), raw_arguments)
    with surviving("cuda.core"):
        core, device = peers.cuda_core()
        fixed = device.default_stream, core.LaunchConfig(grid=1, block=32), peers.cuda_core_kernel(ADD, "add")
        launches["cuda.core"] = functools.partial(core.launch, *fixed, a.data_ptr(), b.data_ptr(), out.data_ptr(), n)
        launches["cuda.core asking for the addresses"] = lambda: core.launch(
            *fixed, a.data_ptr(), b.data_ptr(), out.data_ptr(), n
        )
    with surviving("PyTorch"):
        compiled = torch.cuda._compile_kernel(ADD, "add")
        launches["PyTorch"] = lambda: compiled(grid=(1, 1, 1), block=(32, 1, 1), args=[a, b, out, 32])
    return launches


@functools.cache
def launch_floor():
    floor = {}
    if HAS_GPU:
        with surviving("cuLaunchKernel"):
            cubin = Path(os.environ["KJIT_CACHE_DIR"]).with_name("add.cubin")
            cubin.write_bytes(kjit.compile(ADD).binary)
            floor["cuLaunchKernel"] = float(
                subprocess.check_output([BUILD / "bench/launch_floor", cubin, str(LAUNCHES)])
            )
    return floor


def python_launch():
    import torch

    a, b, out = (torch.ones(32, device=DEVICE) for _ in range(3))
    module, wait = kjit.compile(ADD), torch.cuda.synchronize if HAS_GPU else lambda: None
    launches = {
        "kjit": functools.partial(module.add[1, 32], a, b, out, 32),
        "deduced": functools.partial(kjit.compile(TEMPLATE).add[1, 32], a, b, out, 32),
        "whole": lambda: module.add[1, 32](a, b, out, 32),
    }
    launches |= peer_launches(a, b, out) if HAS_GPU else {}
    times = medians({name: functools.partial(per_launch, call, wait) for name, call in launches.items()}, rounds=31)
    assert out.tolist() == [2] * 32
    whole, deduced = times.pop("whole"), times.pop("deduced")
    race(f"Python launch on tensors, all checks (from C: {listing(launch_floor())})", times, "no slower than any peer")
    race("the same, beside C", {"kjit": times["kjit"], **launch_floor()}, "at most 1.15x cuLaunchKernel", 1.15)
    race("a deduced template's launch", {"kjit": deduced, "plain": times["kjit"]}, "within 5% of a plain one", 1.05)
    row("the same, also looking up the kernel and giving its grid each time", duration(whole), "", "none", None)


def runner_launch():
    with kjit.Runner() as runner:
        module, x = runner.load(ADD), runner.alloc(128)
        times = medians({"kjit": lambda: per_launch(lambda: module.add[1, 32](x, x, x, 32), runner.synchronize)}, 7)
    race("launches in a runner, back to back", {**times, **launch_floor()}, "at most 1.5x cuLaunchKernel", 1.5)


def tma_matmul():
    import torch

    if not HAS_GPU or torch.cuda.get_device_capability() != (9, 0):
        return
    n, kernel = 4096, kjit.compile(ROOT / "kernels/hopper/matmul_tma.cu", flags=["-arch=sm_90a"]).matmul_tma
    a, b, c = *torch.randn(2, n, n, device="cuda").bfloat16(), torch.empty(n, n, device="cuda")
    maps = [kjit.tensor_map(each, box=(128, 64), swizzle=128) for each in (a, b)]
    calls = {"kjit": lambda: kernel[(32, 16), 384, 197632](*maps, c, n, n, n, cluster=2), "PyTorch": lambda: a @ b.T}

    def seconds(call):
        return timed(lambda: ([call() for _ in range(20)], torch.cuda.synchronize())) / 20

    times = medians({name: functools.partial(seconds, call) for name, call in calls.items()}, rounds=5)
    row("the TMA example, 4096 cubed, beside torch.matmul", duration(times.pop("kjit")), listing(times), "none", None)


def idle_daemon():
    status = json.loads(subprocess.check_output([BUILD / "bin/kjit", "daemon", "status", "--json"]))
    process = Path("/proc", str(status["pid"]))
    megabytes = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    has_driver = "libcuda" in (process / "maps").read_text()
    ours = f"{megabytes:.1f} MB, GPU driver {'loaded' if has_driver else 'not loaded'}"
    row("idle daemon after all this", ours, "", "under 20 MB, no GPU memory", megabytes < 20 and not has_driver)


def import_time():
    program = "import time; start = time.perf_counter(); import kjit; print(time.perf_counter() - start)"
    seconds = medians({"kjit": lambda: float(subprocess.check_output([sys.executable, "-c", program]))}, rounds=5)
    row("`import kjit`", duration(seconds["kjit"]), "", "none", None)


def main():
    start_table("Kernels")
    with empty_caches():
        measures = new_kernel, cub_edit, cache_hits, python_launch, runner_launch, tma_matmul, idle_daemon, import_time
        for measure in measures:
            with surviving(measure.__name__):
                measure()


if __name__ == "__main__":
    hits_in_this_process(sys.argv[1]) if len(sys.argv) > 1 else main()
