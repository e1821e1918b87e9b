"""load() and setup.py beside PyTorch's own, on tests/cases. With no GPU, only cpu_op runs.

PyTorch's cold builds run side by side, two cores to each, as they take minutes. Everything else runs alone.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from report import duration, empty_caches, row, start_table, surviving, timed
from support import BUILD, CASES, HAS_GPU, stop_daemon

OURS, THEIRS = "kjit.cpp_extension", "torch.utils.cpp_extension"
NAMES = ["trilinear", "inline", "cpu_op", "int_add", "add2"] if HAS_GPU else ["cpu_op"]

# Host code calls a function that only nvcc has, which kjit learns from a failed compile: its slowest way to fall back.
NEEDS_NVCC = """#include <torch/types.h>
__global__ void k(float *x, float value) { *x = value; }
void f(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<float>(), normcdff(1)); }
"""

LOAD = """
import importlib, json, sys, time, torch
loader, name, *sources = importlib.import_module(sys.argv[1]), *sys.argv[2:]
def load(**options):
    start = time.perf_counter()
    return loader.load(name, sources, **options), time.perf_counter() - start
TRILINEAR = dict(extra_cflags=["-O2"], extra_cuda_cflags=["-O2"])
"""
LOAD_ONCE = LOAD + "print(load(is_python_module=False)[1])"
KERNEL_TIME = (
    LOAD
    + """
blend = load(**TRILINEAR)[0].blend
inputs = torch.rand(65536, 8, 256, device="cuda"), torch.rand(65536, 3, device="cuda")
import kjit
print(kjit.bench(lambda: blend(*inputs)).median)
"""
)
EDITS = (
    LOAD
    + """
import pathlib
load(**TRILINEAR)
path = pathlib.Path(sources[1])
def edit(number):
    path.write_text(path.read_text().replace("scalar_t sum = 0;", f"scalar_t sum = 0;\\nsum += {number} * 1e-9f;"))
    return load(**TRILINEAR)[1]
print(json.dumps([edit(number) for number in range(1, 8)]))
"""
)

SETUP = """from setuptools import setup
from {loader} import BuildExtension, CUDAExtension
extension = CUDAExtension("blend", ["ext.cpp", "blend.cu"])
setup(name="blend", cmdclass={{"build_ext": BuildExtension}}, ext_modules=[extension])
"""


def run(*command, cwd=None, **variables):
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-500:] + done.stderr[-1500:])
    return done.stdout


def answer(*arguments, **variables):
    return json.loads(run(sys.executable, *arguments, **variables).splitlines()[-1])


def entries(kind=None):
    return json.loads(run("kjit", "cache", "ls", "--json", *(["--kind", kind] if kind else [])))["entries"]


class Bench:
    def __init__(self, folder):
        self.folder = folder
        (folder / "needs_nvcc.cu").write_text(NEEDS_NVCC)

    def ask(self, loader, *arguments, **variables):
        return answer(*arguments, TORCH_EXTENSIONS_DIR=str(self.folder / loader), **variables)

    def case(self, loader, name, **variables):
        return self.ask(loader, CASES / "run.py", loader, name, **variables)

    def fall_back(self, loader):
        return self.ask(loader, "-c", LOAD_ONCE, loader, "needs_nvcc", self.folder / "needs_nvcc.cu")

    def copy_of_trilinear(self, name):
        return shutil.copytree(CASES / "trilinear", self.folder / name, copy_function=shutil.copyfile)

    def setup_rebuild(self, loader):
        """PyTorch compiles all of an edited file, so its first build can do with an empty one."""
        project = self.copy_of_trilinear(f"setup-{loader}")
        project.chmod(0o755)
        text = (project / "blend.cu").read_text()
        (project / "setup.py").write_text(SETUP.format(loader=loader))
        for version in (text if loader == OURS else "", text.replace("sum = 0;", "sum = 0.125;")):
            (project / "blend.cu").write_text(version)
            seconds = timed(lambda: run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=project))
        return seconds

    def cold_pytorch(self):
        jobs = {"setup": lambda: self.setup_rebuild(THEIRS), "exact": lambda: self.fall_back(THEIRS)} if HAS_GPU else {}
        jobs |= {name: lambda name=name: self.case(THEIRS, name)["load_s"] for name in NAMES}
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
            futures = {name: pool.submit(job) for name, job in jobs.items()}
        return {name: future.result() for name, future in futures.items()}

    def never_seen(self, cold):
        run("kjit", "warm", KJIT_PYTHON=sys.executable)
        kept = sum(entry["bytes"] for entry in entries())
        row("kept for all builds", f"{kept / 1e6:.0f} MB", "", "under 1 GB", kept < 1e9)
        ratios = []
        for name in NAMES:
            seconds = self.case(OURS, name)["load_s"]
            ratios.append(cold[name] / seconds)
            row(
                f"never seen: {name}",
                f"{duration(seconds)} ({ratios[-1]:.0f}x)",
                duration(cold[name]),
                "15x",
                ratios[-1] >= 15,
            )
        mean = statistics.geometric_mean(ratios)
        row("never seen: geometric mean", f"{mean:.0f}x", "", "25x", mean >= 25)

    def cached(self):
        for name in NAMES:
            ours, theirs = self.case(OURS, name), self.case(THEIRS, name)
            row(
                f"cached load: {name}",
                duration(ours["load_s"]),
                duration(theirs["load_s"]),
                "faster",
                ours["load_s"] < theirs["load_s"],
            )
            row(
                f"call: {name}",
                f"{ours['call_us']} us",
                f"{theirs['call_us']} us",
                "1.05x",
                ours["call_us"] <= 1.05 * theirs["call_us"],
            )

    def first_load(self, cold):
        name, cache = min(NAMES, key=cold.get), str(self.folder / "empty")
        seconds = self.case(OURS, name, KJIT_CACHE_DIR=cache)["load_s"]
        stop_daemon(cache)
        row(
            f"empty cache: {name}",
            f"{duration(seconds)} ({seconds / cold[name]:.2f}x)",
            duration(cold[name]),
            "1.2x",
            seconds <= 1.2 * cold[name],
        )

    def kernel_edit(self):
        project = self.copy_of_trilinear("edited")
        loads = self.ask(OURS, "-c", EDITS, OURS, "edited", project / "ext.cpp", project / "blend.cu")
        newest = sorted(entries("kernels"), key=lambda entry: entry["created"])[-len(loads) :]
        load, nvrtc = statistics.median(loads), statistics.median(entry["seconds"] for entry in newest)
        row("edit of a kernel's body", duration(load), f"NVRTC {duration(nvrtc)}", "plus 50 ms", load <= nvrtc + 0.05)

    def kernel_time(self):
        sources = [CASES / "trilinear" / name for name in ("ext.cpp", "blend.cu")]
        ours, theirs = (self.ask(loader, "-c", KERNEL_TIME, loader, "trilinear", *sources) for loader in (OURS, THEIRS))
        row("kernel run time: trilinear", duration(ours), duration(theirs), "1.05x", ours <= 1.05 * theirs)

    def exact(self, cold):
        seconds = self.fall_back(OURS)
        row(
            "a file that falls back to exact",
            duration(seconds),
            duration(cold["exact"]),
            "1.1x plus 2 s",
            seconds <= 1.1 * cold["exact"] + 2,
        )

    def setup(self, cold):
        seconds = self.setup_rebuild(OURS)
        ratio = cold["setup"] / seconds
        row(
            "setup.py after a kernel edit, whole process",
            f"{duration(seconds)} ({ratio:.0f}x)",
            duration(cold["setup"]),
            "10x",
            ratio >= 10,
        )


def main():
    os.environ["PATH"] += f":{os.path.dirname(sys.executable)}"  # for ninja
    with empty_caches() as folder:
        os.environ["PATH"] = f"{BUILD / 'bin'}:{os.environ['PATH']}"
        bench = Bench(folder)
        cold = bench.cold_pytorch()
        start_table("Extensions")
        parts = [lambda: bench.never_seen(cold), bench.cached, lambda: bench.first_load(cold)]
        if HAS_GPU:
            parts += [bench.kernel_edit, bench.kernel_time, lambda: bench.exact(cold), lambda: bench.setup(cold)]
        for part in parts:
            with surviving("a row"):
                part()


if __name__ == "__main__":
    main()
