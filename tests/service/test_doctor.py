"""kjit doctor, on libraries that are really mismatched: Python is made to fail on each before the doctor is asked."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from service_support import PACKAGES, refusal, report, run, script, write
from support import HAS_GPU, ROOT

TORCH = Path(PACKAGES) / "torch"
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
pytestmark = pytest.mark.skipif(not (TORCH / "lib/libc10_cuda.so").exists(), reason="needs a CUDA build of PyTorch")
LOADER = """
import ctypes, sys, torch
for line in sys.stdin:
    try:
        ctypes.CDLL(line.strip())
        print(flush=True)
    except OSError as error:
        print(error, flush=True)
"""


def library(path, text, *flags):
    source = write(path.with_name("source.cpp"), text)
    subprocess.run(
        ["c++", "-shared", "-fPIC", source, "-o", path, f"-L{TORCH}/lib", "-Wl,--no-as-needed", *flags], check=True
    )
    return path


def doctor(*arguments, **variables):
    result = run("doctor", *arguments, "--json", **{"KJIT_PYTHON": sys.executable, **variables})
    reply = json.loads(result.stdout)
    assert result.returncode == bool(reply["problems"])
    reply["causes"] = [problem["cause"] for problem in reply["problems"]]
    return reply


@pytest.fixture(scope="module")
def load_error():
    """What the real loader says of a library, in a process that has imported PyTorch."""
    with subprocess.Popen(
        [sys.executable, "-c", LOADER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as python:

        def ask(path):
            print(path, file=python.stdin, flush=True)
            return python.stdout.readline().strip()

        yield ask


DEMANGLES = '#include <string>\nnamespace c10 { std::string demangle(const char *); }\nvoid f() { c10::demangle("f"); }'


def test_a_sound_library(tmp_path, load_error):
    path = library(tmp_path / "sound.so", DEMANGLES, "-lc10")
    assert load_error(path) == ""
    reply = doctor(path)
    assert (reply["problems"], reply["missing_symbols"]) == ([], [])
    assert "No problem found. Import torch before it." in reply["explanation"]


def test_another_pytorch(tmp_path, load_error):
    text = "namespace c10::cuda { int SetDevice(int); }\nint f() { return c10::cuda::SetDevice(0); }"
    path = library(tmp_path / "flash.so", text, "-lc10_cuda")
    assert "undefined symbol: _ZN3c104cuda9SetDeviceEi" in load_error(path)
    reply = doctor(path)
    assert reply["causes"] == ["torch_version"]
    (missing,) = reply["missing_symbols"]
    assert missing["demangled"] == "c10::cuda::SetDevice(int)"
    assert missing["nearest"].startswith("c10::cuda::SetDevice(signed char")
    assert "nearest: c10::cuda::SetDevice(" in run("doctor", path, KJIT_PYTHON=sys.executable).stdout


@pytest.mark.parametrize(
    "text",
    [
        DEMANGLES,
        "#include <string>\nnamespace c10 { void LogAPIUsage(const std::string &); }\nauto f = c10::LogAPIUsage;",
    ],
    ids=["in the result", "in a parameter"],
)
def test_the_other_cxx_abi(tmp_path, load_error, text):
    path = library(tmp_path / "old.so", text, "-lc10", "-D_GLIBCXX_USE_CXX11_ABI=0")
    assert "undefined symbol" in load_error(path)
    reply = doctor(path)
    assert reply["causes"] == ["cxx11_abi"]
    assert "cxx11" in reply["missing_symbols"][0]["nearest"]
    assert "-D_GLIBCXX_USE_CXX11_ABI=1" in reply["problems"][0]["remedy"]


@pytest.mark.parametrize(
    ("needed", "cause"),
    [
        ("libcudart.so.10.2", "cuda_version"),
        ("libtorch_cuda_cu.so", "torch_version"),
        ("libmine.so.3", "missing_library"),
    ],
)
def test_a_library_that_is_not_here(tmp_path, load_error, needed, cause):
    gone = library(tmp_path / "gone/lib.so", "void g() {}", f"-Wl,-soname,{needed}")
    path = library(tmp_path / "needy.so", "void g(); void f() { g(); }", gone)
    assert needed in load_error(path)
    reply = doctor(path)
    assert (reply["causes"], reply["missing_libraries"], reply["missing_symbols"]) == ([cause], [needed], [])
    gone.rename(gone.with_name(needed))
    assert doctor(path, LD_LIBRARY_PATH=f"{gone.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}")["causes"] == []


def test_a_newer_system_library(tmp_path, load_error):
    versions = write(tmp_path / "versions", "GLIBCXX_3.4.99 { global: *; };")
    future = library(
        tmp_path / "future/lib.so",
        "void g() {}",
        "-nostdlib",
        "-Wl,-soname,libstdc++.so.6",
        f"-Wl,--version-script,{versions}",
    )
    path = library(tmp_path / "new.so", "void g(); void f() { g(); }", "-nostdlib", future)
    assert "GLIBCXX_3.4.99" in load_error(path)
    reply = doctor(path)
    assert reply["causes"] == ["system_library"]
    assert "GLIBCXX_3.4.99" in reply["problems"][0]["message"]
    assert "CXX=" in reply["problems"][0]["remedy"]
    assert "rebuild it here" not in reply["problems"][0]["remedy"]


@pytest.mark.parametrize(
    ("text", "cause", "words"),
    [
        ("void launch(float *); void f() { launch(0); }", "undefined_symbol", "launch(float*)"),
        ('extern "C" void _PyGone(); void f() { _PyGone(); }', "python_version", "_PyGone"),
        (
            'extern "C" void *THPVariableClass; void *f() { return THPVariableClass; }',
            "not_linked",
            "libtorch_python.so",
        ),
    ],
)
def test_other_missing_symbols(tmp_path, load_error, text, cause, words):
    path = library(tmp_path / "lacking.so", text)
    assert "undefined symbol" in load_error(path)
    reply = doctor(path)
    assert reply["causes"] == [cause]
    assert words in reply["problems"][0]["message"]


def test_names_that_python_won_t_import(tmp_path):
    path = library(tmp_path / "mine.cpython-38-x86_64-linux-gnu.so", 'extern "C" void PyInit_other() {}')
    assert doctor(path)["causes"] == ["python_version", "module_name"]


def test_the_library_is_never_run(tmp_path):
    text = f'#include <cstdio>\nauto ran = fopen("{tmp_path}/ran", "w");'
    assert doctor(library(tmp_path / "eager.so", text))["causes"] == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(not NVCC, reason="nvcc is not installed")
def test_gpu_architectures(tmp_path):
    path = tmp_path / "kernels.so"
    codes = [
        "-gencode=arch=compute_80,code=sm_86",
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_120,code=compute_120",
    ]
    subprocess.run(
        [NVCC, "-shared", "-Xcompiler=-fPIC", write(tmp_path / "k.cu", "__global__ void k() {}"), "-o", path, *codes],
        check=True,
    )
    assert doctor(path, "-t", "cpu")["architectures"] == ["compute_120", "sm_86", "sm_90a"]
    failing = {
        target: doctor(path, "-t", target)["problems"]
        for target in ["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_121"]
    }
    assert [target for target in failing if failing[target]] == ["sm_80", "sm_100"]
    assert failing["sm_100"][0]["cause"] == "gpu_architecture"
    assert "TORCH_CUDA_ARCH_LIST=10.0" in failing["sm_100"][0]["remedy"]


def test_files_that_are_no_library_for_this_machine(tmp_path):
    path = library(tmp_path / "whole.so", "")
    whole = path.read_bytes()
    path.write_bytes(whole[:18] + b"\x15\0" + whole[20:])
    assert doctor(path)["causes"] == ["processor"]
    for contents in (whole[: len(whole) // 2], b"", b"text"):
        path.write_bytes(contents)
        assert "not a 64-bit Linux library, or is cut short" in refusal("doctor", path)
    assert "No such file" in refusal("doctor", tmp_path / "missing.so")


def test_the_machine(target, fresh_cache):
    reply = doctor("-t", target, "--quick")
    assert reply["causes"] == []
    assert reply["parts"]["trial"].startswith("compiled, launched and checked")
    assert reply["parts"]["python"].endswith(sys.executable)
    assert re.fullmatch(r"2\.\S+ with CUDA \d+\.\d and the C\+\+11 ABI", reply["parts"]["torch"])
    assert bool(reply["parts"]["gpu"]) == bool(reply["parts"]["driver"]) == HAS_GPU
    statistics = report("cache", "stats")
    assert (statistics["compiles"], statistics["entries"]) == (1, 0)


@pytest.mark.unsanitized
def test_an_extension_is_built_and_called(target, prepared):
    reply = doctor("-t", target)
    assert reply["causes"] == []
    assert re.fullmatch(r"built, imported and called one with a kernel.* in [\d.]+ s", reply["parts"]["extension"])


@pytest.mark.unsanitized
def test_a_set_up_that_fails_only_extensions(tmp_path, prepared):
    """No part looks wrong, and a kernel compiles and runs."""
    script(tmp_path / "ld.gold", "echo 'this linker is broken' >&2; exit 1")
    script(tmp_path / "ld", f'case "$*" in *libc10*|*-lc10*) exec {tmp_path}/ld.gold;; esac; exec /usr/bin/ld "$@"')
    reply = doctor("-t", "cpu", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert (reply["causes"], reply["parts"]["extension"]) == (["extension"], "failed")
    assert "this linker is broken" in reply["problems"][0]["message"]


def test_a_gcc_that_loads_no_plugin_is_no_problem(tmp_path):
    refusing = 'case "$*" in *-fplugin*) echo "plugin support is disabled" >&2; exit 1;; esac; exec c++ "$@"'
    deaf = 'for flag; do shift; case $flag in -fplugin*) ;; *) set -- "$@" "$flag";; esac; done; exec c++ "$@"'
    compilers = ["c++", script(tmp_path / "refusing", refusing), script(tmp_path / "deaf", deaf)]
    replies = [doctor("-t", "sm_90", "--quick", CXX=compiler) for compiler in compilers]
    assert [reply["parts"]["templates"].rpartition("; ")[2] for reply in replies] == [
        "PyTorch's are precompiled",
        "g++ can't load the plugin: plugin support is disabled",
        "the plugin for g++ has no effect",
    ]
    assert replies[0]["causes"] == replies[1]["causes"] == replies[2]["causes"]


def test_no_compiler():
    assert doctor("-t", "cpu", CXX="no-such-c++")["causes"] == ["host_compiler", "trial"]


def test_a_toolkit_that_fits_neither_pytorch_nor_the_compiler(tmp_path):
    script(tmp_path / "bin/nvcc", "echo 'Cuda compilation tools, release 11.2, V11.2.152'")
    write(tmp_path / "include/crt/host_config.h", "#if __GNUC__ > 10\n")
    assert doctor("-t", "cpu", CUDA_HOME=tmp_path)["causes"] == ["cuda_version", "host_compiler"]


def test_an_old_gpu_and_driver(tmp_path):
    answers = {
        "cuDriverGetVersion": "(int *version) { *version = 11040; return 0; }",
        "cuDeviceGetName": '(char *name) { __builtin_strcpy(name, "Old Card"); return 0; }',
        "cuDeviceGetAttribute": "(int *value) { *value = 3; return 0; }",
    }
    names = {*answers, *re.findall(r"X\((cu\w+),", (ROOT / "client/c/device/cuda_api.h").read_text())}
    library(
        tmp_path / "libcuda.so.1",
        "".join(f'extern "C" int {name}{answers.get(name, "() { return 0; }")}\n' for name in names),
    )
    reply = doctor("-t", "cpu", LD_LIBRARY_PATH=f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}")
    assert (reply["parts"]["gpu"], reply["parts"]["driver"]) == ("Old Card (sm_33)", "NVIDIA, for CUDA 11.4")
    assert reply["causes"] == ["driver", "gpu_architecture"]
