"""kjit nvcc and kjit c++ on commands that name PyTorch's headers: the fast routes, for anyone's linker."""

import os
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest
import torch

from extension_support import NVCC, needs_nvcc, python, write
from recording import calls_reached
from test_flags import images_in

TORCH = Path(torch.__file__).parent
TORCH_FOLDERS = ["-isystem", TORCH / "include", "-isystem", TORCH / "include/torch/csrc/api/include"]
FOLDERS = [*TORCH_FOLDERS, "-isystem", sysconfig.get_path("include"), "-isystem", NVCC.parent.parent / "include"]
CXX = ["c++", "-std=c++17", "-fPIC", *FOLDERS]
CUDA = [NVCC, "-std=c++17", "-Xcompiler=-fPIC", "--expt-relaxed-constexpr", *FOLDERS]

KERNELS = """
    #include <value.h>
    static __global__ void NAME(float *x) { *x = VALUE; }
    void start_NAME(float *x) { NAME<<<1, 1>>>(x); }
"""
FILES = {
    "include/value.h": "#define VALUE 7\n",
    "first.cu": KERNELS.replace("NAME", "first"),
    "second.cu": """
        #include <torch/extension.h>
        __global__ void second(at::Half *x) { *x = 2; }
        void start_second(torch::Tensor x) { second<<<1, 1>>>(x.data_ptr<at::Half>()); }
        TORCH_LIBRARY_FRAGMENT(launched, m) { m.def("second", start_second); }
    """,
    "module.cpp": """
        #include <torch/extension.h>
        #include <value.h>
        void start_first(float *x);
        int64_t first(torch::Tensor x) { return start_first(x.data_ptr<float>()), VALUE; }
        TORCH_LIBRARY(launched, m) { m.def("first", first); }
        PYBIND11_MODULE(launched, m) { m.def("first", first); }
    """,
}


def said(folder, *words):
    done = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def through_kjit(folder, *words):
    """What the command said, and kjit's log."""
    log = folder / "kjit.log"
    log.write_text("")
    return said(folder, "env", f"KJIT_LOG={log}", "kjit", *words), log.read_text()


def prerequisites(folder, depfile):
    names = (folder / depfile).read_text().partition(":")[2].replace("\\\n", " ").split()
    return {os.path.realpath(folder / name) for name in names}


def build_library(folder):
    write(folder, FILES)
    for name in ("first.cu", "second.cu", "module.cpp"):
        compiler = [*CUDA, "-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=compute_80"]
        words = [*(compiler if name.endswith(".cu") else CXX), "-Iinclude", "-c", name, "-o", f"{name}.o"]
        outcome, log = through_kjit(folder, *words)
        assert outcome == (0, "", "") and "has all of" not in log and "leaving" not in log, log
    libraries = [TORCH / f"lib/lib{name}.so" for name in ("c10", "torch_cpu", "torch_python")]
    runtime = [f"-L{NVCC.parent.parent / name}" for name in ("lib", "lib64")]
    link = ["c++", "-shared", *folder.glob("*.o"), *libraries, *runtime, "-lcudart", "-o", "launched.so"]
    assert said(folder, *link) == (0, "", "")


@needs_nvcc
def test_any_linker_links_the_objects(tmp_path, runtime):
    build_library(tmp_path)
    program = """
        import sys, torch
        sys.path.insert(0, sys.argv[1])
        import launched
        assert launched.first(torch.zeros(1)) == torch.ops.launched.first(torch.zeros(1)) == 7
        torch.ops.launched.second(torch.zeros(1).half())
    """
    reached = calls_reached(runtime, tmp_path, textwrap.dedent(program), tmp_path)
    assert ["first" in call.kernel for call in reached] == [True, True, False] and "second" in reached[2].kernel
    write(tmp_path, {"empty.cu": "__global__ void k() {}"})
    said(
        tmp_path,
        NVCC,
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_80,code=compute_80",
        "-fatbin",
        "empty.cu",
    )
    for call in reached:
        assert images_in(call.module.read_bytes()) == images_in((tmp_path / "empty.fatbin").read_bytes())


@pytest.mark.gpu
@needs_nvcc
def test_the_objects_kernels_run(tmp_path):
    build_library(tmp_path)
    program = """
        import sys, torch
        sys.path.insert(0, sys.argv[1])
        import launched
        x, y = torch.zeros(1, device="cuda"), torch.zeros(1, device="cuda").half()
        launched.first(x), torch.ops.launched.second(y)
        assert (x.item(), y.item()) == (7, 2)
    """
    python(program, tmp_path)


@pytest.mark.parametrize("kind", ["-MD", "-MMD"])
def test_the_depfile_is_the_compilers_in_each_checkout(tmp_path, kind):
    text = '#include <ATen/core/Tensor.h>\n#include "near.h"\n#include <far.h>\nint f() { return NEAR + FAR; }\n'
    for checkout in (tmp_path / "one", tmp_path / "two"):
        write(
            checkout, {"f.cpp": f"{text}// {tmp_path.name}", "near.h": "#define NEAR 1", "far/far.h": "#define FAR 2"}
        )
        folder = checkout / "build"
        folder.mkdir()
        words = [*CXX, f"-I{checkout}/far", "../f.cpp"]
        outcome, log = through_kjit(folder, *words, kind, "-c")
        assert outcome == (0, "", "") and "has all of" not in log
        assert ("found compilation" in log) == (checkout.name == "two")
        said(folder, *words, kind[:-1], "-MF", "real.d")
        assert prerequisites(folder, "f.d") == prerequisites(folder, "real.d")
    before = (folder / "f.o").read_bytes()
    write(checkout, {"far/far.h": "#define FAR 3"})
    through_kjit(folder, *words, kind, "-c")
    assert (folder / "f.o").read_bytes() != before


def test_a_header_that_is_only_asked_about_counts_for_the_cache_and_not_the_depfile(tmp_path):
    text = '#include <ATen/core/Tensor.h>\n#if __has_include("there.h")\nint there;\n#endif\n'
    write(tmp_path, {"f.cpp": f"{text}// {tmp_path.name}", "there.h": ""})
    outcome, log = through_kjit(tmp_path, *CXX, "f.cpp", "-MD", "-c")
    assert outcome == (0, "", "") and "has all of" not in log
    said(tmp_path, *CXX, "f.cpp", "-M", "-MF", "real.d")
    assert prerequisites(tmp_path, "f.d") == prerequisites(tmp_path, "real.d")
    assert b"there\0" in (tmp_path / "f.o").read_bytes()
    (tmp_path / "there.h").unlink()
    through_kjit(tmp_path, *CXX, "f.cpp", "-MD", "-c")
    assert b"there\0" not in (tmp_path / "f.o").read_bytes()


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("int f() { return missing; }", FOLDERS),
        ("int f() { int unused; return 0; }", [*FOLDERS, "-Wall", "-Werror"]),
        ("#include <Python.h>", TORCH_FOLDERS),
        ("at::Tensor only_in_the_precompiled_headers;", FOLDERS),
    ],
    ids=["a mistake", "-Werror", "a folder that is not named", "a header that is not included"],
)
def test_what_the_compiler_refuses_is_refused_in_its_words(tmp_path, code, flags):
    write(tmp_path, {"f.cpp": f"#include <c10/macros/Export.h>\n{code}\n"})
    words = ["c++", "-std=c++17", *flags, "-c", "f.cpp"]
    real = said(tmp_path, *words)
    assert real[0] and through_kjit(tmp_path, *words)[0] == real


def test_a_warning_names_the_file_as_the_command_does(tmp_path):
    write(tmp_path, {"f.cpp": "#include <c10/macros/Export.h>\nint f() { int unused; return 0; }\n"})
    (status, _, warnings), log = through_kjit(tmp_path, *CXX, "-Wall", "-c", "f.cpp")
    assert status == 0 and "\nf.cpp:2:15: warning: unused variable" in warnings and "has all of" not in log


@needs_nvcc
@pytest.mark.parametrize("body", ["int unused;", "struct Local { int n; } local = {1}; *x = local.n;"])
def test_nvcc_keeps_a_file_without_pytorch_unless_nothing_would_differ(tmp_path, body):
    write(tmp_path, {"k.cu": f"__global__ void k(int *x) {{ {body} }}\n"})
    words = [*CUDA, "-arch=sm_90", "-c", "k.cu"]
    outcome, log = through_kjit(tmp_path, *words)
    assert outcome == said(tmp_path, *words) and "has all of" in log
