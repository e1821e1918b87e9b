"""Other projects' builds, unchanged, go through kjit."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from launcher_support import NVCC, Launch, needs_nvcc, plain, section
from service_support import run, write

pytestmark = [needs_nvcc, pytest.mark.unsanitized]


def package(name):
    found = importlib.util.find_spec(name)
    if not found:
        pytest.skip(f"the package {name} is not installed")
    return Path(found.origin).parent


TVM_FFI = """import sys
sys.modules["torch"] = None
import tvm_ffi.cpp
for value in (1, 2):
    source = f"__global__ void k() {{}}\\nint answer() {{ return {value}; }}"
    print(tvm_ffi.cpp.load_inline("k", cuda_sources=source, functions="answer").answer())
"""


def test_tvm_ffi_shares_its_includes_between_kernels(tmp_path):
    package("tvm_ffi")
    home, log = Path(NVCC).resolve().parent.parent, tmp_path / "log"
    variables = {"TVM_FFI_CACHE_DIR": tmp_path, "TVM_FFI_CUDA_ARCH_LIST": "9.0", "LD_LIBRARY_PATH": home / "lib64"}
    done = run("run", "-c", TVM_FFI, KJIT_PYTHON=sys.executable, KJIT_LOG=log, CUDA_HOME=home, **variables)
    assert done.stdout == "1\n2\n" and "2 builds (0 hits, 0 failed)" in done.stderr, done.stderr
    second = log.read_text().split("made compilation")[1]
    assert "found a snapshot of cudafe++" in second and "made a snapshot" not in second


def test_a_cutlass_example_has_nvccs_code(tmp_path):
    top = package("cutlass_library") / "source"
    folders = [f"-I{top / name}" for name in ("include", "tools/util/include")]
    source = top / "examples/04_tile_iterator/tile_iterator.cu"
    command = [NVCC, "-std=c++17", "--expt-relaxed-constexpr", "-arch=sm_90", *folders, "-fatbin", source, "-o"]
    launch = Launch(tmp_path, *command, "ours")
    assert launch.said == plain(tmp_path, *command, "nvcc") and launch.stages == ["cicc", "ptxas"]
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "nvcc").read_bytes()


CMAKE = """cmake_minimum_required(VERSION 3.18)
project(example CUDA)
add_library(kernels OBJECT k.cu)
target_include_directories(kernels PRIVATE include)
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_as_cmakes_cuda_launcher(tmp_path):
    write(tmp_path / "CMakeLists.txt", CMAKE)
    write(tmp_path / "k.cu", "#include <value.h>\n__global__ void k(int *out) { *out = VALUE; }\n")
    options = [f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=90", "-DCMAKE_CUDA_COMPILER_LAUNCHER=kjit"]
    assert plain(tmp_path, "cmake", "-Bbuild", "-DCMAKE_CUDA_COMPILER_WORKS=1", *options)[0] == 0
    code = []
    for value, outcome in ((1, "made"), (2, "made"), (1, "found")):  # the depfile tells make of each change
        write(tmp_path / "include/value.h", f"#define VALUE {value}\n")
        log = write(tmp_path / "log", "")
        assert plain(tmp_path, "cmake", "--build", "build", KJIT_LOG=str(log))[0] == 0
        assert f"{outcome} compilation" in log.read_text()
        code.append(section(tmp_path, "build/CMakeFiles/kernels.dir/k.cu.o", ".nv_fatbin"))
    assert code[0] == code[2] != code[1]
