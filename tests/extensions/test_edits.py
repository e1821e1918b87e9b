"""An edit compiles the kernel instances that it reaches, and the rest come from the build before, never stale."""

import ctypes
import json
import random

import pytest
import torch

import kjit
from extension_support import build, needs_nvcc, unique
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


def recompiled(before, after):
    return [
        new.kernel for old, new in zip(before, after, strict=True) if old.module.read_bytes() != new.module.read_bytes()
    ]


@each_compiler
def test_an_edit_compiles_only_the_instances_that_it_reaches(launches, compiler):
    name, values = unique("edited"), dict(FIRST)
    edits = {
        "plain": ["_Z5plainPi"],
        "times": ["_Z5applyI5TimesEvPi"],
        "pad": ["_Z8laid_outPi6Padded"],
        "unlaunched": [],
    }
    versions = [(name, PARTS.format(**values))]
    for part in edits:
        values[part] = 3
        versions.append((name, PARTS.format(**values)))
    builds = launches(versions, KJIT_DEVICE_COMPILER=compiler)
    for before, after, expected in zip(builds, builds[1:], edits.values(), strict=False):
        assert recompiled(before, after) == expected
        assert all(each.kernels() == {each.kernel} for each in after if each.kernel in expected)


def test_after_its_first_edit_a_function_is_compiled_with_its_callers_alone(launches):
    name = unique("edited")
    _, second, third = launches([(name, PARTS.format(**FIRST | {"helper": value})) for value in (20, 21, 22)])
    assert recompiled(second, third) == ["_Z6helpedPi"]


@each_compiler
def test_any_series_of_edits_gives_the_code_of_a_first_build(launches, compiler):
    name, texts = unique("edited"), [PARTS.format(**values) for values in edited(12 if compiler == "nvrtc" else 4)]
    versions = [(name, text) for text in texts] + [(unique("unedited"), text) for text in texts]
    code = [[each.instructions() for each in build] for build in launches(versions, KJIT_DEVICE_COMPILER=compiler)]
    assert all(code[0]) and code[: len(texts)] == code[len(texts) :]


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


def test_an_edit_of_a_function_leaves_other_shards_alone(tmp_path, monkeypatch, capfd):
    def text(edit):
        work = "x[1] = x[1] * 3 + x[2];" * 150
        helpers = "".join(f"__device__ int f{i}() {{ return {edit if i == 2 else 0}; }}\n" for i in range(4))
        return helpers + "".join(f"__global__ void k{i}(int *x) {{ {work} *x = f{i}(); }}\n" for i in range(4))

    monkeypatch.setenv("KJIT_JOBS", "2")
    monkeypatch.setenv("KJIT_LOG", "1")
    for edit, compiles in [("1", 4), ("1 +\n2", 1)]:
        build(tmp_path, {"k.cu": text(edit)}, is_python_module=False)
        assert capfd.readouterr().err.count("made kernels") == compiles
