"""kjit nvcc beside plain nvcc and ccache: misses and hits, tvm-ffi's kernels, and the add2 case under CMake and pip.

Arguments pick some of the parts: files, tvm-ffi, cmake, pip.
"""

import importlib.util
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

from report import empty_caches, medians, race, start_table, surviving
from support import BUILD, ROOT

KJIT = str(BUILD / "bin/kjit")
SMALL = "__global__ void add(float *x) { x[threadIdx.x] += VERSION; }\nvoid run(float *x) { add<<<1, 32>>>(x); }\n"
SCAN = """#include <cub/block/block_scan.cuh>
template <int N> __global__ void scan(int *x) {
    __shared__ typename cub::BlockScan<int, N>::TempStorage storage;
    cub::BlockScan<int, N>(storage).InclusiveSum(x[threadIdx.x] + VERSION, x[threadIdx.x]);
}
void run(int *x) { scan<64><<<1, 64>>>(x); scan<256><<<1, 256>>>(x); }
"""
FILES = {
    "one kernel, sm_90": (SMALL, ["-arch=sm_90"]),
    "CUB, sm_80 and sm_90": (SCAN, ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]),
}
LAUNCHERS = {"kjit": [KJIT], "nvcc": [], **({"ccache": ["ccache"]} if shutil.which("ccache") else {})}
TVM_KERNEL = """__global__ void add_kernel(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] += VERSION; }
void add(tvm::ffi::TensorView x) {
    TVM_FFI_ICHECK(x.ndim() == 1) << "x must be a vector";
    auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
    add_kernel<<<1, 256, 0, stream>>>(static_cast<float *>(x.data_ptr()), x.size(0));
}
"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(add2 CXX CUDA)
find_package(Torch REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
add_library(add2 MODULE binding/ops.cpp kernel/pairsum.cu)
target_include_directories(add2 PRIVATE include)
target_compile_definitions(add2 PRIVATE TORCH_EXTENSION_NAME=add2)
target_link_libraries(add2 PRIVATE torch Python::Module ${TORCH_INSTALL_PREFIX}/lib/libtorch_python.so)
set_target_properties(add2 PROPERTIES PREFIX "")
"""
# The isolated build borrows PyTorch, whose download would be most of the time.
SETUP = f"""import os, sys
from setuptools import setup
sys.path.append({sysconfig.get_path("purelib")!r})
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
add2 = CUDAExtension("add2", ["binding/ops.cpp", "kernel/pairsum.cu"], include_dirs=[os.path.abspath("include")])
setup(name="add2", packages=[], ext_modules=[add2], cmdclass={{"build_ext": BuildExtension}})
"""
versions = itertools.count(1)


def ask(*words):
    return json.loads(subprocess.run([KJIT, *words, "--json"], capture_output=True, check=True).stdout)


def processor_seconds(daemon):
    """Of the commands that have ended, and of the daemon with its compilers and snapshots."""
    kept = sum(sum(process.cpu_times()[:4]) for process in (daemon, *daemon.children()))
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + kept


def clocked(command, folder, times=1, **variables):
    """The wall and the processor seconds of one run."""
    daemon = psutil.Process(ask("daemon", "start")["pid"])
    wall, processor = time.perf_counter(), processor_seconds(daemon)
    for _ in range(times):
        subprocess.run(command, cwd=folder, env={**os.environ, **variables}, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - wall) / times, (processor_seconds(daemon) - processor) / times


def critical_path(*name):
    """The most processor time in any chain of the latest build's stages that ran one after another, and kjit's own."""
    build, chains = ask("explain", *name), []
    for span in sorted(build["spans"], key=lambda span: span["start"]):
        before = max((seconds for end, seconds in chains if end <= span["start"]), default=0)
        chains.append((span["end"], before + span["processor_seconds"]))
    return max(seconds for _, seconds in chains) + sum(file["stages"]["kjit"] for file in build["files"])


def with_critical_path(name, clocks):
    """Plain nvcc runs one stage at a time."""
    return (*clocks, critical_path() if name == "kjit" else clocks[1])


def checkout(top, text, version):
    (top / "build").mkdir(parents=True, exist_ok=True)
    (top / "include").mkdir(exist_ok=True)
    (top / "include/version.h").write_text(f"#define VERSION {version}\n")
    (top / "k.cu").write_text(f'#include "version.h"\n{text}int version() {{ return VERSION; }}\n')
    for path in (top / "k.cu", top / "include/version.h"):
        os.utime(path, (0, 0))
    time.sleep(1.1)  # ccache distrusts a file that is younger
    return top


def compile_in(top, launcher, flags, times=1):
    """As CMake would. With eight jobs, no stage waits for a core."""
    command = [*launcher, "nvcc", *flags, f"-I{top}/include", "-MD", "-MF", "k.d", "-c", f"{top}/k.cu", "-o", "k.o"]
    return clocked(command, top / "build", times, CCACHE_BASEDIR=str(top), KJIT_JOBS="8")


def race_clocks(what, measure, names, rounds, targets, rivals):
    found = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            found[name].append(measure(name))
    for clock, (label, target, factor) in enumerate(targets):
        times = medians({name: iter([each[clock] for each in found[name]]).__next__ for name in names}, rounds, 0)
        race(f"{what}: {label}", times, target, factor, rivals)


def miss_targets(wall, processor):
    idle = f"{wall:.2g}x on idle cores"
    return [("wall", idle, wall), ("processor", f"{processor:.3g}x", processor), ("critical path", idle, wall)]


def drop_snapshots(folder):
    """A new daemon has none. The hit makes it look over the compilers' headers, as it does once."""
    ask("daemon", "stop")
    compile_in(folder / "first", [KJIT], [])


def measure_file(folder, title, text, flags):
    def miss(name, is_first=True):
        if is_first and name == "kjit":
            drop_snapshots(folder.parent)
        return with_critical_path(
            name, compile_in(checkout(folder / name, text, next(versions)), LAUNCHERS[name], flags)
        )

    miss("kjit")  # tries snapshots with these flags, once
    race_clocks(f"{title}, a miss", miss, ["kjit", "nvcc"], 3, miss_targets(0.7, 1.05), ["nvcc"])
    race_clocks(
        f"{title}, an edit of all its code",
        lambda name: miss(name, False),
        ["kjit", "nvcc"],
        1,
        miss_targets(0.7, 1.05),
        None,
    )

    caches = [name for name in LAUNCHERS if name != "nvcc"]
    if "ccache" in caches:
        miss("ccache")
    drop_snapshots(folder.parent)
    targets = [(clock, "ccache's", 1) for clock in ("wall", "processor")]
    for place, prefix in (("a hit", ""), ("a hit from a second checkout", "copy-")):
        for name in caches if prefix else ():
            shutil.copytree(folder / name, folder / f"{prefix}{name}")
        time.sleep(1.1)

        def hit(name, prefix=prefix):
            return compile_in(folder / f"{prefix}{name}", LAUNCHERS[name], flags, times=20)

        misses = ask("cache", "stats")["misses"]
        race_clocks(f"{title}, {place}", hit, caches, 5, targets, None)
        if ask("cache", "stats")["misses"] != misses:
            print("| | the first of those missed | | | |")


def measure_files(folder):
    for number, (title, (text, flags)) in enumerate(FILES.items()):
        measure_file(folder / str(number), title, text, flags)


def measure_tvm_ffi(folder):
    """The compile that load_inline runs, of a new kernel in a new folder each time."""
    import tvm_ffi.cpp

    os.environ.setdefault("TVM_FFI_CUDA_ARCH_LIST", "9.0")
    first = folder / "tvm-ffi"
    tvm_ffi.cpp.build_inline(
        "k", cuda_sources=TVM_KERNEL.replace("VERSION", "0.5f"), functions="add", build_directory=first
    )
    listed = subprocess.run(["ninja", "-t", "commands"], cwd=first, capture_output=True, text=True, check=True)
    command = next(line for line in listed.stdout.splitlines() if "nvcc" in line)

    def build(name):
        own = folder / f"tvm-ffi-{next(versions)}"
        own.mkdir()
        (own / "cuda.cu").write_text((first / "cuda.cu").read_text().replace("0.5f", str(next(versions))))
        words = [*LAUNCHERS[name], *command.replace(str(first), str(own)).split()]
        return with_critical_path(name, clocked(words, own, KJIT_JOBS="8"))

    def second(name):
        if name == "kjit":
            drop_snapshots(folder)
            build(name)
        return build(name)

    targets = miss_targets(1 / 3, 1.05)
    race_clocks("a second tvm-ffi kernel", second, ["kjit", "nvcc"], 3, targets, None)
    for _ in range(10):
        if any(each["kind"] == "headers" for each in ask("cache", "ls")["entries"]):
            break
        build("kjit")
        time.sleep(3)
    else:
        raise TimeoutError("the header was not precompiled")
    race_clocks("a later one, with g++'s header precompiled", build, ["kjit", "nvcc"], 3, targets, None)


def copy_of_add2(folder):
    """Each has other code, so none is a hit."""
    top = shutil.copytree(ROOT / "tests/cases/add2", folder / f"add2-{next(versions)}")
    for source in ("binding/ops.cpp", "kernel/pairsum.cu"):
        with open(top / source, "a") as file:
            file.write(f"int version_{next(versions)}() {{ return 0; }}\n")
    return top


def race_add2(what, build):
    for _ in range(3):  # the third build waits until PyTorch's headers are precompiled for these flags
        build("kjit")
    race_clocks(what, build, ["kjit", "plain"], 1, [(clock, "0.05x", 0.05) for clock in ("wall", "processor")], None)


def measure_cmake(folder):
    def build(name):
        top = copy_of_add2(folder)
        (top / "CMakeLists.txt").write_text(CMAKE)
        torch = Path(importlib.util.find_spec("torch").origin).parent
        options = [f"-DCMAKE_{language}_COMPILER_LAUNCHER={KJIT}" for language in ("CXX", "CUDA") if name == "kjit"]
        options += [
            f"-DCMAKE_PREFIX_PATH={torch}",
            f"-DPython_EXECUTABLE={sys.executable}",
            "-DTORCH_CUDA_ARCH_LIST=9.0",
        ]
        subprocess.run(
            ["cmake", "-GNinja", "-Bbuild", "-DCMAKE_BUILD_TYPE=Release", *options],
            cwd=top,
            check=True,
            capture_output=True,
        )
        return clocked(["cmake", "--build", "build"], top)

    race_add2("add2, `cmake --build`", build)


def measure_pip(folder):
    def build(name):
        top = copy_of_add2(folder)
        (top / "setup.py").write_text(SETUP)
        (top / "pyproject.toml").write_text('[build-system]\nrequires = ["setuptools"]\n')
        command = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--target=out",
            ".",
        ]
        return clocked([KJIT, "run", *command] if name == "kjit" else command, top, TORCH_CUDA_ARCH_LIST="9.0")

    race_add2("add2, all of an isolated `pip install`", build)


PARTS = {"files": measure_files, "tvm-ffi": measure_tvm_ffi, "cmake": measure_cmake, "pip": measure_pip}


def main():
    if not shutil.which("nvcc"):
        print("nvcc is not on the PATH, so kjit nvcc is not measured")
        return
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(KJIT_PYTHON=sys.executable, KJIT_IDLE_SECONDS="3600")  # the daemon outlasts a plain build
    with empty_caches() as folder:
        os.environ["CCACHE_DIR"] = str(folder / "ccache")
        compile_in(checkout(folder / "first", SMALL, 0), [KJIT], [])  # identifies the compilers, once
        start_table("kjit nvcc")
        for name in sys.argv[1:] or PARTS:
            with surviving(name):
                PARTS[name](folder)


if __name__ == "__main__":
    main()
