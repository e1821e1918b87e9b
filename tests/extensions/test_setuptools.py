"""setup.py gives what it gives with PyTorch's BuildExtension. The sources include nothing, so that both are quick."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from extension_support import needs_nvcc, write

REPORTS_FLAGS = """
    extern "C" int flags() {
        int seen = 0;
    #ifdef __OPTIMIZE__
        seen |= 1;
    #endif
    #ifdef NDEBUG
        seen |= 2;
    #endif
    #ifdef FROM_CFLAGS
        seen |= 4;
    #endif
    #ifdef FROM_CXXFLAGS
        seen |= 8;
    #endif
    #ifdef FROM_SUBCLASS
        seen |= 16 * FROM_SUBCLASS;
    #endif
        return seen + 1000 * (__cplusplus / 100 % 100);
    }
"""
SETUP = """
import sys
from setuptools import Extension, setup
from {module} import BuildExtension, CppExtension
{code}
setup(name="p", ext_modules=extensions, cmdclass={{"build_ext": Command}})
import kjit.cpp_extension
print("kjit built", getattr(kjit.cpp_extension.last_build(), "name", None))
"""
PLAIN = 'Command, extensions = BuildExtension, [CppExtension("a", ["a.cpp"])]'


def set_up(folder, code, module="kjit.cpp_extension", runner=(sys.executable,), **variables):
    """The name of the last extension that kjit built."""
    write(folder, {"setup.py": SETUP.format(module=module, code=code), "a.cpp": REPORTS_FLAGS, "b.cpp": REPORTS_FLAGS})
    path = f"{os.environ['PATH']}:{Path(sys.executable).parent}"  # for ninja
    done = subprocess.run(
        [*runner, "setup.py", "build_ext", "--inplace"],
        cwd=folder,
        env={**os.environ, "PATH": path, "KJIT_PYTHON": sys.executable, **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()[-1]


def flags_of(folder, name):
    return ctypes.CDLL(next(folder.glob(f"{name}.*so"))).flags()


def test_flags_from_the_environment_are_pytorchs(tmp_path):
    for number, variables in enumerate([{"CXXFLAGS": "-DFROM_CXXFLAGS"}, {"CFLAGS": "-DFROM_CFLAGS -std=c++14"}]):
        ours, theirs = tmp_path / f"ours{number}", tmp_path / f"theirs{number}"
        assert set_up(ours, PLAIN, **variables) == "a"
        assert set_up(theirs, PLAIN, "torch.utils.cpp_extension", **variables) == "None"
        assert flags_of(ours, "a") == flags_of(theirs, "a")
    assert flags_of(tmp_path / "ours0", "a") % 1000 == 3


@pytest.mark.parametrize("asked", ["not", "by CFLAGS", "by the package"])
def test_only_a_g_that_was_asked_for_ties_a_package_to_its_folder(tmp_path, asked):
    code = f"""
import sysconfig
sysconfig.get_config_vars()["CFLAGS"] = "-g -O1"
import setuptools._distutils.sysconfig as copied
copied.get_config_vars()["CFLAGS"] = "-g -O1"
flags = ["-DFROM_SUBCLASS={hash(tmp_path) % 10**6}"] + ["-g"] * {asked == "by the package"}
Command, extensions = BuildExtension, [CppExtension("a", ["a.cpp"], extra_compile_args=flags)]
"""
    libraries = []
    for checkout in (tmp_path / "one", tmp_path / "two"):
        set_up(checkout, code, **({"CFLAGS": "-g -O1"} if asked == "by CFLAGS" else {}))
        libraries.append(next(checkout.glob("a.*so")).read_bytes())
        assert b".debug_line" in libraries[-1]
        assert (bytes(checkout) in libraries[-1]) == (asked != "not")
    latest = json.loads(subprocess.check_output(["kjit", "cache", "ls", "--kind", "extension", "--json"]))["entries"][0]
    assert (libraries[0] == libraries[1], latest["hits"]) == ((True, 1) if asked == "not" else (False, 0))


SUBCLASS = """
extensions = [CppExtension("a", ["a.cpp"]), Extension("b", ["b.cpp"])]
class Command(BuildExtension):
    def build_extensions(self):
        self.compiler.compiler_so.append("-DFROM_CFLAGS")
        self.compiler.undefine_macro("NDEBUG")
        super().build_extensions()
    def build_extension(self, ext):
        self._add_compile_flag(ext, "-DFROM_SUBCLASS=" + str(1 + extensions.index(ext)))
        super().build_extension(ext)
"""


@pytest.mark.parametrize(
    "how", [{}, {"module": "torch.utils.cpp_extension", "runner": ("kjit", "run")}], ids=["imported", "kjit run"]
)
def test_a_subclass_and_a_plain_extension(tmp_path, how):
    assert set_up(tmp_path, SUBCLASS, **how) == "a"
    assert [flags_of(tmp_path, name) % 1000 for name in "ab"] == [1 + 4 + 16, 1 + 4 + 32]
    needed = {
        name: subprocess.check_output(["readelf", "-d", *tmp_path.glob(f"{name}.*so")], text=True) for name in "ab"
    }
    assert "libtorch" in needed["a"]
    assert "libtorch" not in needed["b"]


OWN_NINJA_FILE = """
import torch.utils.cpp_extension as loader
original = loader._write_ninja_file
loader._write_ninja_file = lambda **plan: original(**{**plan, "cflags": [*plan["cflags"], "-DFROM_SUBCLASS=3"]})
"""


def test_a_package_that_alters_the_loader_is_left_to_it(tmp_path):
    assert set_up(tmp_path, OWN_NINJA_FILE + PLAIN) == "None"
    assert flags_of(tmp_path, "a") % 1000 == 3 + 48


DEVICE_LINKED = """
from kjit.cpp_extension import CUDAExtension
flags = {"nvcc": ["-rdc=true"], "nvcc_dlink": ["-dlink"]}  # dlink=True adds -dlto, which needs all of a toolkit
Command, extensions = BuildExtension, [CUDAExtension("a", ["k.cu", "f.cu"], extra_compile_args=flags)]
"""
CALLS_ACROSS_FILES = {
    "f.cu": "__device__ int twice(int x) { return 2 * x; }",
    "k.cu": """
        __device__ int twice(int x);
        __global__ void k(int *x) { *x = twice(*x); }
        extern "C" void launch(int *x) { k<<<1, 1>>>(x); }
    """,
}


@needs_nvcc
def test_device_code_is_linked_across_files(tmp_path, target):
    write(tmp_path, CALLS_ACROSS_FILES)
    assert set_up(tmp_path, DEVICE_LINKED, TORCH_CUDA_ARCH_LIST="9.0") == "a"
    library = ctypes.CDLL(next(tmp_path.glob("a.*so")), mode=os.RTLD_NOW)  # unlinked, it lacks a symbol
    if target == "cuda":
        x = torch.tensor([21], dtype=torch.int32, device="cuda")
        library.launch(ctypes.c_void_p(x.data_ptr()))
        assert x.item() == 42
