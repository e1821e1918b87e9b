"""Evaluates candidate kernels on a Ray cluster: CPU nodes compile them, and GPU nodes run them.

Only source passes through Ray. The binaries travel through the store that every node's KJIT_REMOTE names
(docs/fleet.md), so no GPU waits for a compiler, and a second evaluation compiles nothing.

    RAY_ADDRESS=auto python examples/ray_evaluation.py sm_90
"""

import sys

import numpy
import ray

import kjit

COUNT, BLOCK = 4096, 256
KERNEL = """
__global__ void relu(const float *x, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) %s;
}
"""
CANDIDATES = {
    "fmaxf": "out[i] = fmaxf(x[i], 0)",
    "select": "out[i] = x[i] > 0 ? x[i] : 0",
    "absolute": "out[i] = fabsf(x[i])",
    "misspelt": "out[i] = maximum(x[i], 0)",
}


def compiles(source: str, target: str) -> bool:
    """Needs no GPU."""
    try:
        kjit.compile(source, target=target)
    except kjit.CompileError:
        return False
    return True


def judge(source: str, target: str, has_compiled: bool) -> str:
    """In a runner, so that a kernel's fault doesn't cost Ray's worker its GPU."""
    if not has_compiled:
        return "does not compile"
    x = numpy.linspace(-1, 1, COUNT, dtype="float32")
    with kjit.Runner(target) as runner:
        module, out = runner.load(source), runner.upload(numpy.zeros_like(x))
        try:
            module.relu[COUNT // BLOCK, BLOCK](runner.upload(x), out, COUNT)
            verdict = "right" if numpy.array_equal(out.read(), x.clip(min=0)) else "wrong"
        except kjit.Error:
            verdict = "faults"
    return f"{verdict}, {'from the cache' if module.cache_hit else 'compiled again'}"


def main(target: str) -> None:
    ray.init()
    gpus = min(ray.cluster_resources().get("GPU", 0), 1)
    on_cpu, on_gpu = ray.remote(num_cpus=1)(compiles), ray.remote(num_cpus=1 - gpus, num_gpus=gpus)(judge)
    sources = [KERNEL % statement for statement in CANDIDATES.values()]
    verdicts = [on_gpu.remote(source, target, on_cpu.remote(source, target)) for source in sources]
    for name, verdict in zip(CANDIDATES, ray.get(verdicts), strict=True):
        print(f"{name}: {verdict}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "cpu")
