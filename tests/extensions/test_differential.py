"""Generated programs, held against the real compilers. `make differential` runs many more than CI does."""

import ctypes
import json
import os
import re
import subprocess

import pytest
import torch

import programs
from extension_support import NVCC, build, device_compilers, kjit_check, needs_nvcc, routes, write

pytestmark = needs_nvcc

PROGRAMS = int(os.environ.get("DIFFERENTIAL_PROGRAMS", 32))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
BATCH = 8 if PROGRAMS < 400 else 50
BATCHES = range(-(-PROGRAMS // BATCH))


def values(path, seeds, side):
    library, found = ctypes.CDLL(path), {}
    for name in (f"{side}_{seed}_{file}" for seed in seeds for file in "ab"):
        out = torch.zeros(4 * programs.SLOTS, dtype=torch.int64, device="cuda" if side == "device" else "cpu")
        getattr(library, name)(ctypes.c_void_p(out.data_ptr()))
        found[name] = out[: programs.SLOTS].tolist()
        assert any(found[name])
    return found


@pytest.mark.parametrize("side", ["host", pytest.param("device", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("batch", BATCHES)
def test_whole_programs(tmp_path, monkeypatch, batch, side):
    seeds = range(FIRST_SEED + batch * BATCH, FIRST_SEED + (batch + 1) * BATCH)
    gnu = batch % 2 == 1
    files = programs.sources(seeds, gnu, has_variables=batch % 4 < 2)
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", "nvcc" if gnu else "nvrtc")
    report = kjit_check(*write(tmp_path, files))
    assert report["differences"] == []
    assert [file["kernels"] for file in report["files"]] == [2 * BATCH] * 2

    fast = build(tmp_path, files, "checked", is_python_module=False)
    assert (routes(), device_compilers()) == (["lean"] * 2, ["nvcc" if gnu else "nvrtc"] * 2)
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    flags = ["-Xfatbin", "-compress=false"]  # as the check has just built it
    exact = build(tmp_path, files, "checked", is_python_module=False, extra_cuda_cflags=flags)
    for each in {"host", side}:
        assert values(fast, seeds, each) == values(exact, seeds, each)


@pytest.mark.parametrize(("file", "standard"), [("a.cpp", "c++17"), ("a.cpp", "gnu++17"), ("a.cu", "c++17")])
def test_macros_expand_as_in_the_real_preprocessor(tmp_path, file, standard):
    text = "#define QUOTE(...) #__VA_ARGS__\n#define TEXT(...) QUOTE(__VA_ARGS__)\n"
    count = 0
    for seed in range(FIRST_SEED, FIRST_SEED + min(4 * PROGRAMS, 2000)):
        definitions, calls = programs.macro_program(seed)
        text += f"{definitions}\n"
        for call in calls:
            text += f'extern "C" const char *text{count}() {{ return TEXT({call}); }}\n'
            count += 1
    (source,) = write(tmp_path, {file: text})
    command = [NVCC if file == "a.cu" else "g++", f"-std={standard}", "-E", source]
    real = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = [json.loads(literal) for literal in re.findall(r'text\d+\(\) { return (".*"); }', real)]
    assert len(expected) == count

    library = ctypes.CDLL(build(tmp_path, {file: text}, is_python_module=False, extra_cflags=[f"-std={standard}"]))
    assert routes() == ["lean"]
    functions = [ctypes.CFUNCTYPE(ctypes.c_char_p)((f"text{i}", library)) for i in range(count)]
    assert [function().decode() for function in functions] == expected


def test_the_check_says_where_the_builds_differ(tmp_path):
    """An nvcc that treats whole files differently stands for a fault of kjit's."""
    script = f'#!/bin/sh\ncase "$*" in *" -c /"*".o") set -- "$@" --use_fast_math;; esac\nexec {NVCC} "$@"\n'
    write(tmp_path, {"cuda/bin/nvcc": script})
    (tmp_path / "cuda/bin/nvcc").chmod(0o755)
    (tmp_path / "cuda/bin/fatbinary").symlink_to(NVCC.parent / "fatbinary")
    text = "__global__ void divide(float *x) { x[0] /= x[1]; }\n__global__ void set(int *x) { *x = 1; }"
    report = kjit_check(*write(tmp_path, {"k.cu": text}), CUDA_HOME=str(tmp_path / "cuda"))
    (difference,) = report["differences"]
    assert difference["path"] == str(tmp_path / "k.cu")
    assert difference["what"].startswith("the kernel divide(float*) has ")
    assert (report["files"][0]["kernels"], report["files"][0]["identical_kernels"]) == (2, 1)
