"""An edit compiles the modules whose text it changes, and the result is that of a first build."""

import ctypes
import json
import random
import struct
import subprocess
from pathlib import Path

import pytest
import torch

import kjit
from extension_support import build, made, module_with, needs_nvcc, unique, write
from kjit.cpp_extension import build as compile_only
from recording import calls_reached

each_compiler = pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])

# Each kernel stores a number that depends on other parts.
PARTS = """
constexpr int OFFSET = {offset};
struct Padded {{ int pad[{pad}]; int value; }};
struct Add {{ __device__ int operator()(int x) const {{ return x + {add}; }} }};
struct Times {{ __device__ int operator()(int x) const {{ return x * {times}; }} }};
__device__ int helper() {{ return {helper}; }}
template <int N> __global__ void unlaunched(int *x) {{ *x = {unlaunched}; }}
__global__ void plain(int *x) {{ x[0] = {plain}; }}
__global__ void helped(int *x) {{ x[1] = helper() + OFFSET; }}
__global__ void laid_out(int *x, Padded p) {{ x[2] = p.value + sizeof p; }}
template <class Op> __global__ void apply(int *x) {{ *x = Op()(5); }}
__device__ int uncalled() {{ return {uncalled}; }}
extern "C" void run(int *x) {{
    plain<<<1, 1>>>(x);
    helped<<<1, 1>>>(x);
    laid_out<<<1, 1>>>(x, {{{{}}, 7}});
    apply<Add><<<1, 1>>>(x + 3);
    apply<Times><<<1, 1>>>(x + 4);
}}
"""
FIRST = dict.fromkeys(["offset", "pad", "add", "times", "helper", "plain", "uncalled", "unlaunched"], 2)


def large_kernels(edit):
    """Four, each enough for a module of its own."""
    work = "x[1] = x[1] * 3 + x[2];" * 150
    return "".join(f"__global__ void k{i}(int *x) {{ {work} *x = {edit if i == 2 else 0}; }}\n" for i in range(4))


RUN_EACH = """
import ctypes, json, pathlib, sys, torch
from kjit.cpp_extension import build
for number, (stem, text) in enumerate(json.loads(sys.argv[1])):
    path = pathlib.Path(sys.argv[2], f"{stem}.cu")
    path.write_text(text)
    ctypes.CDLL(build(f"version_{number}", path, is_python_module=False).path).run(None)
"""


def edited(count):
    """Seeded versions, each an edit or two from the last."""
    draw, values = random.Random(11), FIRST
    for _ in range(count):
        yield values
        values = values | {name: draw.randrange(2, 9) for name in draw.sample(sorted(FIRST), draw.choice([1, 1, 2]))}


@pytest.fixture
def launches(runtime, tmp_path):
    """For each (name of a file, text) in turn, what its launches reach."""

    def run(versions, **environment):
        reached = calls_reached(runtime, tmp_path, RUN_EACH, json.dumps(versions), tmp_path, **environment)
        size = len(reached) // len(versions)
        return [reached[start : start + size] for start in range(0, len(reached), size)]

    return run


def test_a_library_depends_on_neither_earlier_builds_nor_the_cores(tmp_path, monkeypatch, fresh_cache):
    def library(text):
        return Path(compile_only("same", write(tmp_path, {"k.cu": text}), is_python_module=False).path).read_bytes()

    monkeypatch.setenv("KJIT_JOBS", "1")
    library(large_kernels(edit="7"))
    after_another = library(large_kernels(edit="8"))
    subprocess.run(["kjit", "cache", "clear"], check=True, capture_output=True)
    monkeypatch.setenv("KJIT_JOBS", "40")
    assert library(large_kernels(edit="8")) == after_another


@each_compiler
def test_an_edit_reaches_a_kernel_through_a_library(launches, compiler):
    text = """
    #include <cuda/std/array>
    struct Box { int value; };
    __device__ void swap(Box &a, Box &b) { a.value = b.value + %d; }
    __global__ void unaware(Box *x) { cuda::std::iter_swap(x, x + 1); }
    __global__ void aware(Box *x) { swap(x[0], x[1]); }
    extern "C" void run(void *) { unaware<<<1, 1>>>(nullptr); aware<<<1, 1>>>(nullptr); }
    """
    name = unique("edited")
    versions = [(name, text % 1), (name, text % 2), (unique("unedited"), text % 2)]
    old, new, fresh = (
        [each.instructions() for each in build] for build in launches(versions, KJIT_DEVICE_COMPILER=compiler)
    )
    assert new == fresh and old[0] != new[0]


def test_kernels_that_share_a_variable_stay_in_one_module(launches):
    text = """
    template <class T> __device__ T total;
    __global__ void put() { total<int> += %d; }
    __global__ void get(int *x) { *x = total<int>; }
    extern "C" void run(int *x) { put<<<1, 1>>>(); get<<<1, 1>>>(x); }
    """
    name = unique("edited")
    _, (put, get) = launches([(name, text % 1), (name, text % 2)])
    assert put.module == get.module


def test_a_mistake_in_what_nothing_launches_is_found_and_a_mended_warning_goes(tmp_path, capfd):
    def load(**changes):
        build(tmp_path, {f"{name}.cu": PARTS.format(**FIRST | changes)}, name, is_python_module=False, verbose=True)
        return "".join(capfd.readouterr())

    name = unique("edited")
    assert "spare" in load(plain="1; int spare")
    assert "spare" not in load(plain="41")
    with pytest.raises(kjit.CompileError, match="missing"):
        load(plain="41", uncalled="missing")


@pytest.mark.gpu
@each_compiler
def test_any_series_of_edits_gives_the_right_values(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", compiler)
    name, x = unique("edited"), torch.zeros(5, dtype=torch.int32, device="cuda")
    for v in edited(12):
        path = build(tmp_path, {f"{name}.cu": PARTS.format(**v)}, name, is_python_module=False)
        ctypes.CDLL(path).run(ctypes.c_void_p(x.data_ptr()))
        assert x.tolist() == [v["plain"], v["helper"] + v["offset"], 11 + 4 * v["pad"], 5 + v["add"], 5 * v["times"]]


def test_an_edit_of_a_kernel_leaves_other_modules_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_LOG", "1")
    build(tmp_path, {"k.cu": large_kernels(edit="1")}, is_python_module=False)
    assert made(capfd).count("kernels") == 4
    build(tmp_path, {"k.cu": large_kernels(edit="1 +\n2")}, is_python_module=False)
    assert made(capfd).count("kernels") == 1


def test_code_that_can_tell_its_line_is_compiled_again_when_it_moves(tmp_path):
    kernel = "__global__ void k(int *x) {%s *x = 0x6b6a0000 + __builtin_LINE(); }\n"
    checked = "void f() { TORCH_INTERNAL_ASSERT(false); }"
    for added in 0, 3:
        module = build(tmp_path, {"k.cu": module_with(kernel % ("\n" * added) + checked)})
        assert struct.pack("<I", 0x6B6A0002 + added) in Path(module.__file__).read_bytes()
        with pytest.raises(RuntimeError, match=f'k.cu":{3 + added},'):
            module.f()
