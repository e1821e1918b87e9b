"""Generated programs, held against the real compilers. `make differential` runs many more than CI does."""

import ctypes
import json
import os
import random
import re
import shlex
import subprocess

import pytest
import torch

import programs
from extension_support import NVCC, build, kjit_check, needs_nvcc, routes, write
from recording import calls_reached

pytestmark = needs_nvcc

IS_THOROUGH = "DIFFERENTIAL_PROGRAMS" in os.environ
PROGRAMS = int(os.environ.get("DIFFERENTIAL_PROGRAMS", 32))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
BUILDS = max(-(-PROGRAMS // 64), 2)  # a build's headers cost as much as dozens of programs


class Batch:
    """The programs of one build, with its flags and its edits."""

    def __init__(self, number):
        self.seeds = range(FIRST_SEED + number * PROGRAMS // BUILDS, FIRST_SEED + (number + 1) * PROGRAMS // BUILDS)
        pick = random.Random(self.seeds[0])
        declined = programs.DECLINED[number // 9 % len(programs.DECLINED)] if number % 9 == 3 else None
        self.kind = programs.Kind(
            gnu=number % 2 == 1,
            torch=number % 3 == 0,
            variables=number % 5 in (0, 2),
            declined=declined,
        )
        self.compiler = "nvcc" if self.kind.gnu else "nvrtc"
        self.flags = pick.sample(programs.FLAGS + ([] if self.kind.torch else programs.DIALECTS), pick.randint(0, 3))
        self.flags.append(pick.choice(programs.ARITHMETIC))
        edits = pick.sample(programs.EDITS, 2 if IS_THOROUGH else 1)
        self.versions = [programs.sources(self.seeds, self.kind, edits[:count]) for count in range(len(edits) + 1)]
        # Each checked version is a build by nvcc. The test of values makes the edits in every batch.
        self.checked_versions = self.versions if IS_THOROUGH and number % 4 == 1 else self.versions[-1:]


@pytest.fixture(params=range(BUILDS))
def batch(request, monkeypatch):
    batch = Batch(request.param)
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", batch.compiler)
    return batch


def test_the_check_finds_no_difference(tmp_path, batch):
    for files in batch.checked_versions:
        report = kjit_check(*write(tmp_path, files), f"--cuda-cflags={shlex.join(batch.flags)}")
        assert (report["differences"], report["notes"]) == ([], []), batch.flags
        counts = [programs.kernel_count(batch.seeds, file, batch.kind) for file in "ab"]
        assert [file["identical_kernels"] for file in report["files"]] == counts
        assert report["launches"] == sum(counts)
        for file in report["files"][bool(batch.kind.declined) :]:
            assert (file["route"], file["reason"], file["device_compiler"]) == ("lean", "", batch.compiler)


def values(path, seeds, side):
    library, found = ctypes.CDLL(path), {}
    for name in (f"{side}_{seed}_{file}" for seed in seeds for file in "ab"):
        out = torch.zeros(6 * programs.SLOTS, dtype=torch.int64, device="cuda" if side == "device" else "cpu")
        getattr(library, name)(ctypes.c_void_p(out.data_ptr()))
        found[name] = out[: programs.SLOTS].tolist()
        assert any(found[name])
    return found


# CI leaves the host's values to the check, which saves it a build by nvcc.
@pytest.mark.parametrize("side", [*["host"] * IS_THOROUGH, pytest.param("device", marks=pytest.mark.gpu)])
def test_an_edited_build_computes_what_nvccs_does(tmp_path, monkeypatch, batch, side):
    options = {"name": "checked", "is_python_module": False, "extra_cuda_cflags": batch.flags}
    for files in batch.versions[:-1]:
        build(tmp_path, files, **options)
    files, few = batch.versions[-1], batch.seeds[:2]
    lazily = values(build(tmp_path, files, lazy=True, **options), few, side)  # each first use is a compile
    fast = build(tmp_path, files, **options)
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    exact = build(tmp_path, files, **options)
    assert lazily == values(exact, few, side)
    for each in {"host", side}:
        assert values(fast, batch.seeds, each) == values(exact, batch.seeds, each)


LAUNCHING = """
import ctypes, sys
from kjit.cpp_extension import last_build, load
source, function, *flags = sys.argv[1:]
for lazy in True, False:
    library = ctypes.CDLL(load("launched", [source], is_python_module=False, extra_cuda_cflags=flags, lazy=lazy))
    assert last_build().files[0].lazy == lazy
    getattr(library, function)(ctypes.create_string_buffer(4096))
"""


@pytest.mark.parametrize("number", [1, 4, 8, 9] if IS_THOROUGH else [1])
def test_first_uses_reach_the_eager_builds_instructions(tmp_path, runtime, number):
    """An assertion's text has its place in a module's table, which is part of the instructions."""
    batch = Batch(number)
    seeds = batch.seeds[:4]
    _, source = write(tmp_path, programs.sources(seeds, batch.kind))
    arguments = [source, f"device_{seeds[0]}_b", "-DNDEBUG", *batch.flags]
    reached = calls_reached(runtime, tmp_path, LAUNCHING, *arguments, KJIT_DEVICE_COMPILER=batch.compiler)
    count = programs.kernel_count(seeds[:1], "b", batch.kind)
    code = [(each.kernel, each.instructions()) for each in reached]
    assert len(code) == 2 * count and code[:count] == code[count:]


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
