"""load() and setup.py beside PyTorch's own, on tests/cases. With no GPU, all build and only cpu_op runs.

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
NAMES = ["trilinear", "inline", "cpu_op", "int_add", "add2"]
RUNNABLE = NAMES if HAS_GPU else ["cpu_op"]
GAIN_BY_COMPILER = {"g++": 100, "clang++": 80}

# Host code calls a function that only nvcc has, which kjit learns from a failed compile: the file can't be split.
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

# Each rung's file is built once to make its headers, and is then timed with a change to its host and device code.
RUNG = """#include <torch/extension.h>
{more}
__global__ void k(float *x) {{ {kernel} *x += DEVICE_EDIT; }}
void f(torch::Tensor x) {{ k<<<1, HOST_EDIT>>>(x.data_ptr<float>()); {host} }}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("f", f); {binding} }}
"""
FUNCTION = """struct Twice : torch::autograd::Function<Twice> {
    static at::Tensor forward(torch::autograd::AutogradContext *, at::Tensor x) { return 2 * x; }
    using List = torch::autograd::variable_list;
    static List backward(torch::autograd::AutogradContext *, List g) { return {2 * g[0]}; }
};"""
HOST_CUB = "size_t n; cub::DeviceReduce::Sum(nullptr, n, x.data_ptr<float>(), x.data_ptr<float>(), 9);"
RUNGS = {
    "plain": ({}, None),
    "with a class": ({"more": "struct C { int n; };", "binding": 'py::class_<C>(m, "C").def(py::init());'}, 6),
    "with an autograd function": ({"more": FUNCTION, "host": "Twice::apply(x);"}, 6),
    "whose device half needs nvcc": ({"kernel": "*x = ({ float y = *x; y * y; });"}, 4),
    "with CUB on the host": ({"more": "#include <cub/device/device_reduce.cuh>", "host": HOST_CUB}, 15),
}
# C++ files, each with its flags and the gain over PyTorch that it should have after `kjit warm`.
HOST_FILE = """#include <torch/extension.h>
{more}
torch::Tensor f(torch::Tensor x) {{ {host} return x * HOST_EDIT; }}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("f", f); {binding} }}
"""
HOST_FILES = {
    "no flag": ({}, [], 100),
    "a class": (RUNGS["with a class"][0], [], 25),
    "an autograd function": (RUNGS["with an autograd function"][0], [], 8),
    **{flag: ({}, [flag], 8) for flag in ("-fopenmp", "-march=native", "-std=c++20", "-Ofast", "-DNDEBUG")},
}
LOAD_WITH_FLAGS = LOAD + "flags, sources = sources[1:], sources[:1]; print(load(extra_cflags=flags)[1])"
INSTANCE = """
template <int N> __global__ void k%d(float *x) { float v = *x; %s *x = v + %s; }
template __global__ void k%d<1>(float *);
"""
BUILD_ONLY = "import sys, kjit.cpp_extension as k; print(k.build('timed', sys.argv[1:]).seconds)"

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

    def load(self, loader, name, **variables):
        return self.ask(loader, CASES / "run.py", loader, name, "--load-only", **variables)["load_s"]

    def fall_back(self, loader):
        return self.ask(loader, "-c", LOAD_ONCE, loader, "needs_nvcc", self.folder / "needs_nvcc.cu")

    def host_file(self, loader, name, edit=1):
        parts, flags, _ = HOST_FILES[name]
        module = f"host_{list(HOST_FILES).index(name)}"
        path = self.folder / f"{module}.cpp"
        text = HOST_FILE.format(**{"more": "", "host": "", "binding": "", **parts})
        path.write_text(text.replace("HOST_EDIT", str(edit)))
        return self.ask(loader, "-c", LOAD_WITH_FLAGS, loader, module, path, *flags)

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
        jobs |= {name: lambda name=name: self.load(THEIRS, name) for name in NAMES}
        jobs |= {name: lambda name=name: self.host_file(THEIRS, name) for name in HOST_FILES}
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
            futures = {name: pool.submit(job) for name, job in jobs.items()}
        return {name: future.result() for name, future in futures.items()}

    def never_seen(self, cold, compiler):
        """PyTorch's builds are those with its default compiler."""
        variables = {"CXX": "clang++", "CC": "clang"} if compiler == "clang++" else {}
        seconds = timed(lambda: run("kjit", "warm", KJIT_PYTHON=sys.executable, **variables))
        shortest = min(cold[name] for name in NAMES)
        row(f"kjit warm, {compiler}", duration(seconds), duration(shortest), "faster", seconds < shortest)
        ratios = []
        for name in NAMES:
            seconds = self.load(OURS, name, **variables)
            ratios.append(cold[name] / seconds)
            ours = f"{duration(seconds)} ({ratios[-1]:.0f}x)"
            row(f"never seen, {compiler}: {name}", ours, duration(cold[name]), "15x", ratios[-1] >= 15)
        mean, target = statistics.geometric_mean(ratios), GAIN_BY_COMPILER[compiler]
        row(f"never seen, {compiler}: geometric mean", f"{mean:.0f}x", "", f"{target}x", mean >= target)

    def host_files(self, cold):
        """By the third build with a flag, its precompiled header is there."""
        for name, (_, flags, target) in HOST_FILES.items():
            seconds = self.host_file(OURS, name)
            ratio = cold[name] / seconds
            ours = f"{duration(seconds)} ({ratio:.0f}x)"
            row(f"a C++ file with {name}", ours, duration(cold[name]), f"{target}x", ratio >= target)
            if name == "no flag":
                plain = seconds
            if flags:
                *_, later = (self.host_file(OURS, name, edit) for edit in (2, 3, 4))
                row(f"its fourth build with {name}", duration(later), duration(plain), "1.5x", later <= 1.5 * plain)

    def headers(self):
        kept = entries("headers")
        size, seconds = sum(entry["bytes"] for entry in kept), sum(entry["seconds"] for entry in kept)
        figure = f"{size / 1e6:.0f} MB, {duration(seconds)} on one core"
        row(f"all {len(kept)} precompiled headers of g++", figure, "", "under 1.5 GB", size < 1.5e9)

    def cached(self):
        for name in RUNNABLE:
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
        seconds = self.load(OURS, name, KJIT_CACHE_DIR=cache)
        stop_daemon(cache)
        row(
            f"empty cache: {name}",
            f"{duration(seconds)} ({cold[name] / seconds:.1f}x)",
            duration(cold[name]),
            "4x",
            4 * seconds <= cold[name],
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
            "a file that can't be split",
            duration(seconds),
            duration(cold["exact"]),
            "3x",
            3 * seconds <= cold["exact"],
        )

    def build_text(self, text, **variables):
        (self.folder / "timed.cu").write_text(text)
        return self.ask(OURS, "-c", BUILD_ONLY, self.folder / "timed.cu", **variables)

    def rungs(self):
        def build(parts, host_edit, device_edit):
            text = RUNG.format(**{"more": "", "kernel": "", "host": "", "binding": "", **parts})
            return self.build_text(text.replace("HOST_EDIT", str(host_edit)).replace("DEVICE_EDIT", str(device_edit)))

        times = {}
        for name, (parts, most) in RUNGS.items():
            if "CUB" not in name:
                build(parts, 1, 1)
            times[name] = build(parts, 2, 2)
            ratio = times[name] / times["plain"]
            if most:
                row(
                    f"a file {name}",
                    f"{duration(times[name])} ({ratio:.1f}x)",
                    duration(times["plain"]),
                    f"{most}x",
                    ratio <= most,
                )
        edit = build(RUNGS["with CUB on the host"][0], 2, 3)
        ratio = edit / times["plain"]
        row("an edit of its kernel", f"{duration(edit)} ({ratio:.1f}x)", duration(times["plain"]), "1.5x", ratio <= 1.5)

    def instances(self):
        def build(steps, change=0, **variables):
            work = "v = sinf(v) * N + v * v;" * steps
            text = "".join(INSTANCE % (i, work, change if i == 70 else 0, i) for i in range(128))
            return self.build_text(text, **variables)

        whole = build(12)
        for name, seconds in {"an edit of one": build(12, 1), "lazily": build(13, KJIT_LAZY="1")}.items():
            ours = f"{duration(seconds)} ({whole / seconds:.1f}x)"
            row(f"128 instances: {name}", ours, duration(whole), "8x", whole >= 8 * seconds)
        run("kjit", "daemon", "stop")  # or its background build would slow the next rows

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
    if not HAS_GPU:
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
    with empty_caches() as folder:
        os.environ["PATH"] = f"{BUILD / 'bin'}:{os.environ['PATH']}"
        bench = Bench(folder)
        cold = bench.cold_pytorch()
        start_table("Extensions")
        parts = [lambda: bench.never_seen(cold, "g++"), bench.cached, lambda: bench.first_load(cold)]
        parts += [bench.rungs, bench.headers, lambda: bench.host_files(cold), bench.instances]
        if shutil.which("clang++"):
            parts.append(lambda: bench.never_seen(cold, "clang++"))
        if HAS_GPU:
            parts += [bench.kernel_edit, bench.kernel_time, lambda: bench.exact(cold), lambda: bench.setup(cold)]
        for part in parts:
            with surviving("a row"):
                part()


if __name__ == "__main__":
    main()
