"""What `kjit check` can see. An nvcc that defines THEIRS for whole files only stands for any fault of kjit's."""

import os
import re

import pytest

from extension_support import NVCC, kjit_check, needs_nvcc, write

pytestmark = needs_nvcc

START = """
#include <Python.h>
#include <cassert>
#include <cstdio>
#ifdef THEIRS
#define EITHER(ours, theirs) theirs
#else
#define EITHER(ours, theirs) ours
#endif
"""

# The code, and a pattern for each difference that it must give.
FAULTS = {
    "a host's constant": ("long constant() { return EITHER(7, 9); }", r"host function constant\(\) has .*7.* has .*9"),
    "a host's real number": ("double real() { return EITHER(1.5, 2.5); }", r"host function real\(\) refers to"),
    "a host's text": ('const char *text() { return EITHER("one", "two"); }', r'text\(\) refers to "one" .* "two"'),
    "a host's overload": (
        "static int pick(int) { return 1; } static int pick(long) { return 1; }"
        "int (*picked())(void) { return (int (*)(void))(int (*)(EITHER(int, long)))pick; }",
        r"picked\(\) refers to pick\(int\) .* pick\(long\)",
    ),
    "a host's member": (
        "static struct { int a, b; } both; int *member() { return &both.EITHER(a, b); }",
        r"host function member\(\) refers to both",
    ),
    "a host's jump": (
        "void jump(int *x) { while (x[0]++) { x[1]++; if (x[2]) EITHER(continue, break); x[3]++; } }",
        r"host function jump\(int\*\) jumps elsewhere",
    ),
    "an inline function": (
        "template <class T> T inlined() { return EITHER(3, 4); } short (*kept)() = inlined<short>;",
        r"host function short inlined<short>\(\) has",
    ),
    "a host's variable": ("static int table[] = {1, EITHER(2, 3)}; int *first = table;", "host variable table starts"),
    "a lost function": ("EITHER(, void lost() {})", r"host function lost\(\) is missing"),
    "a static of its own": (
        "EITHER(__attribute__((weak)), inline) int counter; int *count = &counter;",
        "statics such as counter are not one",
    ),
    "a kernel's integer": (
        "__global__ void integer(int *x) { *x = EITHER(4, 8); }",
        r"kernel integer\(int\*\) has .* 4 where PyTorch's has .* 8",
    ),
    "a kernel's operands": (
        "__global__ void operands(float *x, float a, float b) { *x = EITHER(a - b, b - a); }",
        r"kernel operands\(.*\) has",
    ),
    "a kernel's assertion": ("__global__ void asserts(int *x) { EITHER(assert(*x), ); }", r"kernel asserts\(.*\) has"),
    "a kernel's text": ('__global__ void says() { printf(EITHER("one", "two")); }', r'says\(\) has "one" .* "two"'),
    "a kernel's callee": (
        "__noinline__ __device__ int callee(int x) { return x * EITHER(3, 5); }"
        "__global__ void calls(int *x) { *x = callee(*x); }",
        r"kernel calls\(int\*\) has",
    ),
    "another device variable": (
        "__device__ int left, right; __global__ void reads(int *x) { *x = EITHER(left, right); }",
        r"kernel reads\(int\*\) has .*left.* has .*right",
    ),
    "a device variable's value": ("__constant__ int weights[] = {1, EITHER(2, 3)};", "device variable weights has"),
    "the host's copy": (
        "EITHER(__device__, __constant__) int moved; int *copy = &moved;",
        "host's copy of the device variable moved",
        "the device variable moved has",
    ),
    "a lost instance": (
        "template <int N> __global__ void sized(int *x) { *x = 1; }"
        "template __global__ void sized<EITHER(4, 8)>(int *);",
        r"kernel void sized<8>\(int\*\) is missing",
    ),
    "a stub's argument": (
        "struct Word { EITHER(float, int) bits; }; __global__ void passed(int, Word) {}",
        r"stub of passed\(int, Word\) passes other bytes as argument 2",
    ),
    "a real number beside shared memory": (
        "__global__ void tiled(float *x) { __shared__ float t[64]; t[threadIdx.x] = *x; *x = t[9] * EITHER(3, 5); }",
        r"kernel tiled\(float\*\) has",
    ),
    "a binding": (
        'extern "C" PyObject *PyInit_checked() { static PyModuleDef module = {PyModuleDef_HEAD_INIT, "checked"};'
        "PyObject *made = PyModule_Create(&module);"
        'PyModule_AddIntConstant(made, "answer", first[1]); return made; }',
        "library binds answer = 2 where PyTorch's binds answer = 3",
    ),
    "the images": ("", "shipped library lacks PTX for sm_80"),
}

# These builds differ by design.
RIGHT = """
namespace { struct Hidden { virtual int get() { return 1; } virtual ~Hidden() {} }; }
int private_class() { Hidden *hidden = new Hidden; return hidden->get(); }
const char *place() { return __FILE__; }
__device__ int only_on_device(int x) { return x + 1; }
__global__ void staged(float *x, int n) {
    extern __shared__ float stage[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) stage[i] = x[i] * 0.5f;
    __syncthreads();
    x[threadIdx.x] = stage[n - threadIdx.x];
}
struct Padded { char tag; double value; char end; };
struct Empty {};
static __global__ void checks(Padded p, Empty, bool b, const Padded &q, int *x) { assert(b); *x = p.end + q.tag; }
#define LAUNCH(...) [&] { return __VA_ARGS__; }()
void launch(Padded *p, int *x) { LAUNCH(checks<<<1, 1>>>({}, {}, min(*x, 1), *p, x)); }
"""


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    more = "-DTHEIRS -gencode=arch=compute_80,code=compute_80"
    cases = f'*dryrun*) ;; *packing.cu*) set -- "$@" {more};; *whole.cu*) set -- "$@" -DTHEIRS;;'
    write(folder, {"nvcc": f'#!/bin/sh\ncase "$*" in {cases} esac\nexec {NVCC} "$@"\n'})
    (folder / "nvcc").chmod(0o755)
    settings = {"PYTORCH_NVCC": str(folder / "nvcc"), "KJIT_DEVICE_COMPILER": "nvrtc", "TORCH_CUDA_ARCH_LIST": "9.0"}

    def run(text, **variables):
        return kjit_check(*write(folder, {"whole.cu": START + text}), "--cuda-cflags=-O3", **settings, **variables)

    return run


@pytest.fixture(scope="module")
def report(check):
    return check(RIGHT + "\n".join(code for code, *_ in FAULTS.values()))


def said(report):
    return [difference["what"] for difference in report["differences"]]


@pytest.mark.parametrize("name", FAULTS)
def test_it_names(report, name):
    for pattern in FAULTS[name][1:]:
        assert any(re.search(pattern, what) for what in said(report)), said(report)


def test_it_names_nothing_that_differs_by_design(report):
    expected = "|".join(pattern for _, *patterns in FAULTS.values() for pattern in patterns)
    assert [what for what in said(report) if not re.search(expected, what)] == []
    assert (report["files"][0]["route"], report["files"][0]["device_compiler"]) == ("lean", "nvrtc")


OTHER_LOADER = """
import sys
if any("try_libraries" in word for word in sys.orig_argv):
    import torch.utils.cpp_extension
    torch.utils.cpp_extension.COMMON_NVCC_FLAGS.append("-DFROM_THE_LOADER")
"""


def test_it_names_a_library_that_does_not_load_and_a_flag_that_only_the_loader_gives(check, tmp_path):
    write(tmp_path, {"sitecustomize.py": OTHER_LOADER})
    text = "int absent(); EITHER(, inline int absent() { return 1; }) int (*kept)() = absent;"
    report = check(text, PYTHONPATH=f"{tmp_path}:{os.environ['PYTHONPATH']}")
    assert "the library does not load: undefined symbol: _Z6absentv" in said(report)
    assert "CUDA files are compiled without -DFROM_THE_LOADER, unlike in PyTorch's build" in said(report)
