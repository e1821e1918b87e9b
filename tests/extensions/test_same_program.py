"""Sources that a fast route could quietly build into another program. Each value is the real compilers'."""

import ctypes
import os
import struct
import subprocess
from pathlib import Path

import pytest
import torch

from extension_support import NVCC, build, device_compilers, kjit_check, needs_nvcc, routes, write
from kjit import CompileError
from kjit.cpp_extension import last_build

MARK = struct.pack("<q", 0x6B6A697421212121)

# The code, constant expressions as the device compiler sees them, and their values.
ON_THE_DEVICE = {
    "a host's virtual function": ("struct S { int x; virtual int get() { return x; } };", ["sizeof(S)"], [16]),
    "a host's destructor": (
        "struct A { long x; char y; ~A() { x = 0; } }; struct B : A { short z; };",
        ["sizeof(B)", "__has_trivial_destructor(A)"],
        [16, 0],
    ),
    "a detected member": (
        "struct S { void tune(int) {} }; template <class T> constexpr int has(decltype(&T::tune)) { return 1; }"
        "template <class T> constexpr int has(...) { return 0; }",
        ["has<S>(nullptr)"],
        [1],
    ),
    "a host's overload": ("__device__ char f(double); long f(int) { return 0; }", ["sizeof(f(1))"], [8]),
    "a deduction guide": (
        "template <class T> struct Box { T x; __device__ Box(T); }; Box(char) -> Box<int>;",
        ["sizeof(Box('a'))"],
        [4],
    ),
    "a specialisation with a host's member": (
        "#include <string>\ntemplate <class T> struct N { enum { n = 1 }; };"
        "template <> struct N<int> { enum { n = 2 }; static std::string name; };",
        ["N<int>::n"],
        [2],
    ),
    "an operator whose body names another class": (
        "struct V {}; struct Helper { enum { n = 2 }; }; template <class T> constexpr int operator+(T, T) { return 1; }"
        "constexpr int operator+(V, V) { return Helper::n; }",
        ["V{} + V{}"],
        [2],
    ),
    "an operator that converts its operand": (
        "struct V { constexpr operator int() const { return 1; } }; struct Wide { constexpr Wide(V) {} };"
        "struct Result { int n; }; constexpr int operator*(V, Wide) { return Result{2}.n; }",
        ["V{} * V{}"],
        [2],
    ),
    "a library's specialisation whose members name another class": (
        "#include <limits>\nstruct V {}; struct Helper { enum { n = 7 }; };"
        "template <> struct std::numeric_limits<V> { static constexpr int digits = Helper::n; };",
        ["std::numeric_limits<V>::digits"],
        [7],
    ),
    "an operator that a using-declaration brings": (
        "struct V {}; namespace n { constexpr int operator+(V, V) { return 2; } }"
        "template <class T> constexpr int operator+(T, T) { return 1; } using n::operator+;",
        ["V{} + V{}"],
        [2],
    ),
    "a specialisation that only the library names": (
        "#include <type_traits>\nstruct X { __device__ operator int() const; };"
        "template <class T> struct Y { __device__ operator int() const; };"
        "namespace std { template <> struct common_type<X, int> { using type = long; };"
        "template <class T> struct common_type<Y<T>, int> { using type = short; }; }",
        ["sizeof(std::common_type_t<X, int>)", "sizeof(std::common_type_t<Y<X>, int>)"],
        [8, 2],
    ),
    "odd declarators that hide outer names": (
        "typedef char A, B, C; struct Z; namespace n { typedef long (A); typedef int (Z::*B)(int);"
        "constexpr int one = 1; constexpr long less = one < 2, C = 2 > one; enum { a = sizeof(A), b = sizeof(B),"
        "c = sizeof(C) }; }",
        ["n::a", "n::b", "n::c"],
        [8, 16, 8],
    ),
    "a constant that only a pragma names": (
        "constexpr int STEPS = 2; __device__ void clear(int *x) {\n#pragma unroll STEPS\nwhile (*x) *x++ = 0; }",
        ["1"],
        [1],
    ),
    "types that variables hide": (
        "struct S { long x; }; __device__ int S(); enum E { one }; const int E = 3; union U { char c[3]; }; int U();",
        ["sizeof(struct S)", "E + sizeof(enum E)", "sizeof(union U)"],
        [8, 7, 3],
    ),
    "a constant in parentheses": ("const int A = 1, B = 2; namespace n { const int A(B); }", ["n::A"], [2]),
    "trailing attributes": (
        "struct P { char c; long x; } __attribute__((packed)); typedef struct { int x; } __align__(32) Q;",
        ["sizeof(P)", "alignof(Q)"],
        [9, 32],
    ),
    "standard types": (
        "#include <complex>\n#include <cmath>\n#include <type_traits>\n",
        ["alignof(std::complex<double>)", "sizeof(std::isinf(1.0))", "std::is_signed_v<__int128>"],
        [8, 1, 0],
    ),
    "a null pointer constant": ("", ["sizeof(NULL)"], [8]),
    "a library's specialisation whose base names another class": (
        "#include <type_traits>\nstruct V {}; struct Yes : std::true_type {};"
        "template <> struct std::is_floating_point<V> : Yes {};",
        ["std::is_floating_point<V>::value"],
        [1],
    ),
    "a host's overload on a header's alias": (
        "#include <cstdint>\n__device__ char f(double); long f(uint_least8_t) { return 0; }",
        ["sizeof(f((unsigned char)1))"],
        [8],
    ),
    "the names of PyTorch's namespaces": ("constexpr int at = 1, c10 = 2, torch = 3;", ["at + c10 + torch"], [6]),
    "each pass's macros": (
        "#include <nv/target>\n#if __CUDA_MINIMUM_ARCH__ >= 750 && defined(CUDA_DOUBLE_MATH_FUNCTIONS)\n"
        "#define SEEN 1\n#else\n#define SEEN 0\n#endif\n",
        ["SEEN"],
        [1],
    ),
}

EASILY_LOST = {
    "a specialisation": "template <class T> struct S { __device__ static int f() { return 1; } };"
    "template <> int S<int>::f() { return 2; } __global__ void k(int *x) { *x = S<int>::f(); }",
    "an attribute": "__attribute__((global)) void k(int *x) { *x = 2; }",
    "CUDA's macro": "__location__(global) void k(int *x) { *x = 2; }",
    "a specialisation for a computed type": "#include <c10/util/ArrayRef.h>\n"
    "template <class T> constexpr int size = 1; template <> constexpr int size<c10::IntArrayRef::value_type> = 2;"
    "__global__ void k(int *x) { *x = size<long>; }",
    "CCCL's macro": "#include <cuda/std/type_traits>\n_CCCL_HOST_DEVICE int two() { return 2; }"
    "__global__ void k(int *x) { *x = two(); }",
    "cuFFT's type": "#include <cufft.h>\n__global__ void k(cufftComplex *x) { x->y = CUFFT_FORWARD; }",
    "types that cuBLAS brings": "#include <cublas_v2.h>\n"
    "__global__ void k(cuComplex *x, __nv_bfloat16 *y) { *x = cuConjf(*x), y[0] = y[1]; }",
    "headers for the host": "#include <sys/param.h>\n#include <chrono>\n"
    "constexpr long HOUR = std::chrono::minutes(std::chrono::hours(1)).count();"
    "__global__ void k(long *x) { *x = MAX(*x, HOUR); }",
    "a specialisation for a library's constant": "#include <ATen/core/Reduction.h>\n"
    "template <int> constexpr int id = 1; template <> constexpr int id<at::Reduction::Sum> = 2;"
    "__global__ void k(int *x) { *x = id<2>; }",
    "an overload that only a library calls": "#include <cuda/std/utility>\nstruct Box { int n; };"
    "__host__ __device__ void swap(Box &a, Box &, int lanes = sizeof(dim3)) { a.n = lanes; }"
    "__global__ void k(cuda::std::pair<Box, int> *x) { x->swap(x[1]); }",
    "an instantiation's attribute": "template <class T> __global__ void k(T *x) { "
    "for (int i = 0; i < 64; i++) x[i] /= *x; }"
    "template __global__ __maxnreg__(24) void k(double *);",
    "a header's name that no list has": "#include <iostream>\n__global__ void k(int *x) { *x = EINVAL; }",
    "digraphs": "__global__ void k(int *x) <% x<:1:> = 2; %>",
}

# The file, the code, an expression, its value, and load's options.
ON_THE_HOST = {
    "a device's call operator": (
        "a.cu",
        "#include <type_traits>\nstruct F { __device__ int operator()(int) const { return 1; } };",
        "std::is_invocable_v<F, int>",
        1,
        {},
    ),
    "a device variable's constructor": (
        "a.cu",
        "struct C { int n; __device__ C() {} }; __device__ C c;",
        "(long)&c != 0",
        1,
        {},
    ),
    "what runs though its class is never named": (
        "a.cu",
        "int hits; struct A { static inline int first = ++hits; __device__ void f() {} };"
        "struct B { [[gnu::constructor]] static void start() { hits += 2; } __device__ void f() {} };"
        "struct C { friend int total() { return hits; } __device__ void f() {} }; int total();"
        "[[gnu::constructor]] static __host__ __device__ void start() {\n#ifndef __CUDA_ARCH__\nhits += 4;\n#endif\n}",
        "total()",
        7,
        {},
    ),
    "a device's operator that converts its operand": (
        "a.cu",
        "struct V {}; struct Wide { __device__ Wide(V) {} }; __device__ int operator+(V, Wide) { return 0; }\n"
        "#include <utility>\ntemplate <class T> int adds(decltype(std::declval<T>() + T{})) { return 1; }"
        "template <class T> int adds(...) { return 0; }",
        "adds<V>(0)",
        1,
        {},
    ),
    "a member that an overload asks for": (
        "a.cu",
        "#include <cub/util_type.cuh>\nstruct K { using Pair = cub::KeyValuePair<int, int>; };"
        "template <class T> int has(typename T::Pair *) { return 2; } template <class T> int has(...) { return 1; }",
        "has<K>(nullptr)",
        2,
        {},
    ),
    "nvcc's overloads for float": ("a.cu", "", "sizeof(exp10(1.f)) + sizeof(yn(1, 1.f))", 8, {}),
    "a device variable's value": (
        "a.cu",
        "struct D { int n = 3; }; __constant__ int a = 500, b[] = {600};"
        "__device__ D d{700}; __device__ const int c = 40;",
        "a + b[0] + d.n + c",
        43,
        {},
    ),
    "a class that registers itself": (
        "a.cu",
        "int hits; template <class T> struct Counted { static inline int place = ++hits;"
        "template <int &> struct Use {}; using Used = Use<place>; };"
        "struct Op : Counted<Op> { __device__ void f() {} };",
        "hits",
        1,
        {},
    ),
    "a pragma that restores a macro": (
        "a.cpp",
        '#define V 1\n_Pragma("push_macro(\\"V\\")")\n#undef V\n#define V 2\n_Pragma("pop_macro(\\"V\\")")\n',
        "V",
        1,
        {},
    ),
    "a header that undefines": (
        "a.cpp",
        "#define min(a, b) 0\n#include <algorithm>\nusing std::min;",
        "min(3, 4)",
        3,
        {},
    ),
    "an installed macro that quotes": (
        "a.cpp",
        "#include <cstdio>\n#define WIDTH 1\n",
        "sizeof(__STRING(WIDTH))",
        6,
        {},
    ),
    "a comma in an installed macro's argument": (
        "a.cu",
        "#include <cstddef>\n#define AND ,\ntemplate <class A, class B> struct P { A a; B b; };",
        "offsetof(P<char AND int>, b)",
        4,
        {},
    ),
    "a counter as an argument": ("a.cpp", "#define ZERO(n) (n - n)\n", "ZERO(__COUNTER__)", 0, {}),
    "a macro that one of PyTorch's expands": (
        "a.cpp",
        "#include <torch/extension.h>\n"
        "#define ONE(T, name) [[maybe_unused]] static double of##name() { return abs(-0.5); }\n"
        "AT_FORALL_INT_TYPES(ONE)",
        "4 * ofInt()",
        2,
        {},
    ),
    "the last -O": (
        "a.cpp",
        "volatile double zero;",
        "zero / zero != zero / zero",
        1,
        {"extra_cflags": ["-Ofast", "-O1"]},
    ),
    "nvcc's lists": (
        "a.cu",
        "int list[] = {LIST};",
        "A + B + list[1]",
        7,
        {"extra_cuda_cflags": ["-DA=1,B=2", r"'-DLIST=3\,4'"]},
    ),
}


def probe(folder, file, code, expression, **options):
    text = f'{code}\nextern "C" long probe() {{ return {expression}; }}'
    return ctypes.CDLL(build(folder, {file: text}, is_python_module=False, **options)).probe()


@pytest.mark.parametrize("compiler", ["", "nvrtc"])
@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_the_device_half_sees(tmp_path, monkeypatch, name, compiler):
    if "macros" in name and not NVCC.exists():
        pytest.skip("<nv/target> needs CCCL, and there is no CUDA toolkit")
    code, expressions, right = ON_THE_DEVICE[name]
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", compiler)
    seen = ", ".join(f"(long)({expression})" for expression in expressions)
    text = f"{code}\n__device__ long seen[] = {{0x6B6A697421212121, {seen}}};"
    text += "__global__ void k(long *x) { *x = seen[*x]; }"
    library = Path(build(tmp_path, {"a.cu": text}, is_python_module=False)).read_bytes()
    assert routes() == ["lean"], last_build()
    assert list(struct.unpack_from(f"<{len(right)}q", library, library.index(MARK) + 8)) == right


@needs_nvcc
@pytest.mark.parametrize("name", EASILY_LOST)
def test_device_code_that_is_easily_lost_is_nvccs(tmp_path, name):
    source = EASILY_LOST[name] + "__global__ void other(int *x) { *x = 1; }"
    assert kjit_check(*write(tmp_path, {"a.cu": source}), KJIT_DEVICE_COMPILER="nvcc")["same"]


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_host_code_gives(tmp_path, name):
    file, code, expression, right, options = ON_THE_HOST[name]
    if ("overload asks" in name or "operand" in name) and not NVCC.exists():
        pytest.skip("this can't be split, and there is no CUDA toolkit")
    assert probe(tmp_path, file, code, expression, **options) == right


def test_an_explicit_instantiation_serves_other_files(tmp_path):
    span = "template <class T> struct Span { T n; %s T size() const { return n; } };\n"
    files = {
        "a.cu": span % "__host__ __device__" + "template struct Span<int>;",
        "b.cpp": span % "" + 'extern template struct Span<int>; extern "C" int f() { return Span<int>{4}.size(); }',
    }
    assert ctypes.CDLL(build(tmp_path, files, is_python_module=False)).f() == 4
    assert routes() == ["lean", "lean"]


@needs_nvcc
def test_a_stub_is_as_visible_as_nvccs(tmp_path):
    text = 'extern "C" __global__ void sync_all() {}'
    for flags, is_seen in ([], False), (["--device-entity-has-hidden-visibility=false"], True):
        path = build(tmp_path, {"k.cu": text}, extra_cuda_cflags=flags, is_python_module=False)
        assert (hasattr(ctypes.CDLL(path), "sync_all"), routes()) == (is_seen, ["lean"])


def test_twin_headers_are_one_if_the_compiler_says_so(tmp_path):
    twins = dict.fromkeys(["own/v.h", "vendored/v.h"], "#pragma once\nstruct V { int x; };\n")
    write(tmp_path, twins)
    for name in twins:
        os.utime(tmp_path / name, (1e9, 1e9))
    assert probe(tmp_path, "a.cpp", '#include "own/v.h"\n#include "vendored/v.h"', "sizeof(V)") == 4


@pytest.mark.parametrize(
    ("start", "flags", "asserts"),
    [
        ("", [], True),
        ("", ["-DNDEBUG"], False),
        ("#undef NDEBUG\n#include <cassert>", ["-DNDEBUG"], True),
        ("#define NDEBUG", [], True),  # nvcc has included <assert.h> before the first line
        pytest.param("#define NDEBUG\n#include <c10/macros/Macros.h>", [], False, marks=needs_nvcc),
    ],
)
def test_ndebug_reaches_a_kernel_as_under_nvcc(tmp_path, start, flags, asserts):
    files = {"k.cu": f"{start}\n__global__ void k(int *x) {{ assert(*x); }}"}
    path = build(tmp_path, files, extra_cuda_cflags=flags, is_python_module=False)
    assert (b"__assertfail" in Path(path).read_bytes()) == asserts


def test_folders_are_searched_in_the_compilers_order(tmp_path, monkeypatch):
    headers = {"system/v.h": "#define V 1", "own/v.h": "#define V 2", "late/c10/util/irange.h": "#error not PyTorch's"}
    write(tmp_path, headers)
    flags = ["-isystem", f"{tmp_path}/system", f"-I{tmp_path}/own"]
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(tmp_path / "late"))
    code = "#include <c10/util/irange.h>\n#include <climits>\n#include <v.h>\n"
    assert (probe(tmp_path, "a.cpp", code, "V + (CHAR_BIT - 8)", extra_cflags=flags), routes()) == (2, ["lean"])

    write(tmp_path, {"own/limits.h": "#include_next <limits.h>\n#undef CHAR_BIT\n#define CHAR_BIT 9"})
    assert probe(tmp_path, "a.cpp", "#include <climits>\n#include <v.h>", "V + (CHAR_BIT - 8)", extra_cflags=flags) == 3
    assert "in place of an installed header" in last_build().files[0].reason


def test_an_error_directive_is_confirmed_by_the_real_preprocessor(tmp_path):
    with pytest.raises(RuntimeError, match=r"a\.cpp:2: error: it has #error too old") as caught:
        build(tmp_path, {"a.cpp": "#if __GNUC__ < 99\n#error too old\n#endif"})
    assert "a.cpp:2:2: error: #error too old" in caught.value.log


def on_gpu(path, name, value):
    x = torch.full((1,), value, dtype=torch.int32, device="cuda")
    getattr(ctypes.CDLL(path), name)(ctypes.c_void_p(x.data_ptr()))
    return x.item()


launches = pytest.mark.parametrize("launch", [False, pytest.param(True, marks=pytest.mark.gpu)])


@launches
def test_two_files_keep_their_own_template_kernels(tmp_path, launch):
    text = (
        "template <class T> __global__ void k(T *x) { *x %s= 3; }\n"
        'extern "C" void %s(int *x) { k<<<1, 1>>>(x); }\nextern "C" int stub_%s() { return (long)k<int>; }'
    )
    files = {f"{name}.cu": text % (sign, name, name) for name, sign in [("add", "+"), ("times", "*")]}
    path = build(tmp_path, files, is_python_module=False)
    assert ctypes.CDLL(path).stub_add() != ctypes.CDLL(path).stub_times()
    assert not launch or (on_gpu(path, "add", 5), on_gpu(path, "times", 5)) == (8, 15)


@launches
def test_a_template_kernel_may_be_instantiated_in_another_file(tmp_path, launch):
    files = {
        "a.cu": 'template <class T> __global__ void k(T *);\nextern "C" void run(int *x) { k<<<1, 1>>>(x); }',
        "b.cu": "template <class T> __global__ void k(T *x) { *x = 42; }\ntemplate __global__ void k(int *);",
    }
    path = build(tmp_path, files, is_python_module=False)
    assert routes() == ["lean", "lean"]
    assert not launch or on_gpu(path, "run", 0) == 42


@launches
@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_types_cross_between_the_halves(tmp_path, monkeypatch, compiler, launch):
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", compiler)
    text = """
        #include <tuple>
        struct Point { int x, y, z; } __align__(16);
        struct Two { Point points[2]; };
        __global__ void k(int *x, std::tuple<int, int, int> t, Two two) {
            *x = 1000 * two.points[1].x + 100 * std::get<0>(t) + 10 * std::get<1>(t) + std::get<2>(t);
        }
        extern "C" void run(int *x) { k<<<1, 1>>>(x, {1, 2, 3}, Two{{{5, 6, 7}, {4, 8, 9}}}); }
    """
    path = build(tmp_path, {"k.cu": text}, is_python_module=False)
    assert (routes(), device_compilers()) == (["lean"], [compiler])
    assert not launch or on_gpu(path, "run", 0) == 4123


@needs_nvcc
def test_members_in_another_order_are_declined(tmp_path):
    members = "\n#ifdef __CUDA_ARCH__\nint a, b;\n#else\nint b, a;\n#endif\n"
    text = f"struct S {{ {members} }};\n__global__ void k(void *p) {{ ((S *)p)->a = 1; }}"
    build(tmp_path, {"k.cu": text}, is_python_module=False)
    assert last_build().files[0].reason == "k.cu:1: host and device code lay out S differently"


def test_members_of_a_templates_instance_are_compared(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    members = "\n#ifdef __CUDA_ARCH__\nT a, b;\n#else\nT b, a;\n#endif\n"
    text = f"template <class T> class S {{ {members} }}; struct Outer {{ S<int> inner[2]; }};\n"
    for parameter in "S<int>", "const S<int> &", "Outer *":
        with pytest.raises(CompileError, match="host and device code lay out"):
            build(tmp_path, {"k.cu": f"{text}__global__ void k({parameter}) {{}}"})


@pytest.mark.gpu
def test_a_kernel_is_the_instance_that_was_launched_and_gets_a_reference(tmp_path):
    text = """
        template <class T, class = void, int N = 4> __global__ void k(T &x, const T &y) { x = 10 * y + N; }
        extern "C" void run(int *x) { k<int, void, 8><<<1, 1>>>(*x, *x); }
    """
    assert on_gpu(build(tmp_path, {"k.cu": text}, is_python_module=False), "run", 3) == 38
    assert routes() == ["lean"]


SHARED_BETWEEN_KERNELS = {
    "nothing": ("", "*x += 0;", "*x = 42;"),
    "a pointer to const": ("__device__ const int *kept;", "*x = 41; kept = x;", "*x = *kept + 1;"),
    "a static": ("__device__ int &kept() { static const int *p; return *(int *)&p; }", "kept() = 42;", "*x = kept();"),
    "a function's address": (
        "__device__ __noinline__ int answer() { return 42; }",
        "*(void **)(x + 512) = (void *)answer;",
        "*x = (*(int (**)())(x + 512))();",
    ),
}


@launches
@pytest.mark.parametrize("name", SHARED_BETWEEN_KERNELS)
def test_kernels_that_share_something_share_a_module(tmp_path, name, launch):
    declaration, first, second = SHARED_BETWEEN_KERNELS[name]
    work = "x[1] = x[1] * 3 + x[2];" * 300
    text = (
        f"{declaration}\n__global__ void first(int *x) {{ {work} {first} }}\n"
        f"__global__ void second(int *x) {{ {work} {second} }}\n"
        'extern "C" void run(int *x) { int *room; cudaMalloc(&room, 4096); first<<<1, 1>>>(room);\n'
        "  second<<<1, 1>>>(room); cudaMemcpy(x, room, 4, cudaMemcpyDeviceToDevice); }"
    )
    path = build(tmp_path, {"k.cu": text}, is_python_module=False)
    assert Path(path).read_bytes().count(b"\x7fELF") - 1 == (2 if name == "nothing" else 1)
    assert not launch or on_gpu(path, "run", 0) == 42


@needs_nvcc
@pytest.mark.parametrize(("body", "compiler"), [("*x = 1;", "nvrtc"), ("__shared__ int s[9]; *x = s[*x];", "nvcc")])
def test_shared_memory_is_left_to_nvcc(tmp_path, body, compiler):
    if "release 13.0" not in subprocess.run([NVCC, "--version"], capture_output=True, text=True).stdout:
        pytest.skip("this nvcc is not of the release of PyTorch's NVRTC, so it has every file")
    build(tmp_path, {"k.cu": f"__global__ void k(int *x) {{ {body} }}"}, is_python_module=False)
    assert device_compilers() == [compiler]


@pytest.mark.parametrize(
    ("listed", "gpu", "image"),
    [
        ("8.0+PTX", "sm_90", b".target sm_80"),
        ("7.5;8.0;9.0+PTX", "sm_86", b"-arch sm_80"),
        ("8.0;8.6", "sm_89", b"-arch sm_86"),
    ],
)
def test_without_fatbinary_the_image_is_the_one_that_would_run(tmp_path, monkeypatch, listed, gpu, image):
    for name, value in {
        "CUDA_HOME": str(tmp_path / "nowhere"),
        "TORCH_CUDA_ARCH_LIST": listed,
        "KJIT_TARGET": gpu,
    }.items():
        monkeypatch.setenv(name, value)
    path = build(tmp_path, {"k.cu": "__global__ void k() {}"}, is_python_module=False)
    assert image in Path(path).read_bytes()


@pytest.mark.gpu
def test_bare_ptx_runs_on_a_later_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "nowhere"))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5+PTX")
    text = '__global__ void k(int *x) { *x += 2; }\nextern "C" void run(int *x) { k<<<1, 1>>>(x); }'
    assert on_gpu(build(tmp_path, {"k.cu": text}, is_python_module=False), "run", 40) == 42


def test_a_missing_include_is_a_warning_or_under_strict_an_error(tmp_path, monkeypatch):
    text = '#include <ATen/core/Tensor.h>\nvoid f(at::ScalarType t) { AT_DISPATCH_FLOATING_TYPES(t, "f", [] {}); }'
    said = r"AT_DISPATCH_FLOATING_TYPES is declared in <ATen/Dispatch.h>, which this file does not include"
    with pytest.warns(UserWarning, match=said):
        build(tmp_path, {"a.cpp": text}, is_python_module=False)
    monkeypatch.setenv("KJIT_STRICT", "1")
    with pytest.raises(RuntimeError, match=rf"a\.cpp:2: error: {said}"):
        build(tmp_path, {"a.cpp": text}, is_python_module=False)


@needs_nvcc
@pytest.mark.parametrize("lazy", [False, True])
def test_strict_reads_templates_as_nvcc_does(tmp_path, monkeypatch, lazy):
    def build_with(body):
        text = f"template <class T> __global__ void unused(T *x) {{\n{body}\n}}\n"
        text += "__global__ void a() {} __global__ void b() {}"
        build(tmp_path, {"k.cu": text}, is_python_module=False, lazy=lazy)

    monkeypatch.setenv("KJIT_STRICT", "1")
    with pytest.raises(CompileError, match=r"k\.cu:2.*missing"):
        build_with("*x = missing;")
    build_with("#ifdef __CUDA_ARCH__\n*x = missing;\n#endif")


def test_strict_goes_by_a_names_qualifier(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_STRICT", "1")
    text = "#include <ATen/ATen.h>\nlong f() { return (long)%s; }"
    build(tmp_path, {"a.cpp": text % "at::ScalarType::Float"}, is_python_module=False)
    assert routes() == ["lean"]
    with pytest.raises(RuntimeError, match="get_num_interop_threads"):
        build(tmp_path, {"a.cpp": text % "at::get_num_interop_threads()"}, is_python_module=False)
