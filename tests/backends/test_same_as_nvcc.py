"""Types have under NVRTC the layout and meaning that they have under nvcc, or the source is refused."""

import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import kjit
from toolchains import needs_cccl, tool

MARK = (0x5EED5EED, 0x0BADF00D)
TUPLES = [
    "int, int, int",
    "char, double, short",
    "double, char, char",
    "char, char, double",
    "Empty, int",
    "int, Empty, Empty",
    "std::tuple<char, int>, char",
    "char, std::tuple<>, std::tuple<Empty>",
    "std::pair<int, char>, char",
    "float4, char",
]
NUMBERS = ["1.f", "1.", "1", "1L"]
UNARY = "isnan isinf isfinite signbit abs fabs sqrt floor lround ilogb logb rint cbrt tgamma"
BINARY = "pow fmod atan2 copysign fmin hypot nextafter remainder fdim"
TRAITS = (
    "integral arithmetic signed unsigned scalar fundamental class empty trivially_copyable standard_layout trivial "
    "trivially_destructible default_constructible"
)
TYPES = ["__int128", "unsigned __int128", "const char", "wchar_t", "Empty", "int *", "std::pair<int, int>"]
TYPES += ["std::tuple<int, float>", "std::array<int, 2>", "std::complex<float>", "std::plus<int>", "std::byte"]
ATTRIBUTES = """
#define PACKED __attribute__((packed))
#define ALIGNED(n) __align__(n)
#define BOTH PACKED ALIGNED(2)
#define RECORD(name) typedef struct { float x, y, z; } ALIGNED(16) name
struct A { char c; int v; } __attribute__((packed));
struct B { float x, y, z; }
    __align__(16);
typedef struct { float x, y, z; } __attribute__((aligned(16))) C;
struct [[gnu::packed, gnu::aligned(2)]] D { char c; int v; };
enum E { E0, E1 } PACKED;
struct F { char c; [[gnu::aligned(8)]] int v; };
template <class T> struct Box : A { char c; struct { char d; T v; } PACKED inner; T v; } PACKED;
struct K { char c; int v; } BOTH;
using G = Box<long>;
RECORD(H);
union I { char c[3]; short s; } PACKED __attribute__((unused));
__align__(16) struct J { int v; };
"""


def seen(binary, count):
    return list(struct.unpack_from(f"<{count}i", binary, binary.index(struct.pack("<2I", *MARK)) + 8))


def differences(folder, declarations, facts, *flags):
    path = folder / "facts.cu"
    values = ",\n".join(f"(int)({fact})" for fact in facts)
    path.write_text(
        f"{declarations}\n__device__ int seen[] = {{{MARK[0]}, {MARK[1]},\n{values}}};\n"
        "__global__ void keep(int *at) { *at = seen[*at]; }"
    )
    command = [tool("nvcc"), "-cubin", "-arch=sm_90", "-std=c++17", "--expt-relaxed-constexpr", *flags, path]
    subprocess.run(command, check=True, cwd=folder)
    theirs = seen(path.with_suffix(".cubin").read_bytes(), len(facts))
    ours = seen(kjit.compile(path, target="sm_90", flags=flags).binary, len(facts))
    return {fact: (a, b) for fact, a, b in zip(facts, ours, theirs, strict=True) if a != b}


def layouts(types):
    return [f"{measure}({kind})" for kind in types for measure in ("sizeof", "alignof")]


@needs_cccl
def test_library_types_traits_and_result_types(tmp_path):
    headers = "array cmath complex cstddef functional tuple type_traits utility"
    declarations = "".join(f"#include <{name}>\n" for name in headers.split()) + "struct Empty {};"
    facts = layouts([*TYPES, *(f"std::tuple<{members}>" for members in TUPLES), "std::complex<double>"])
    facts += [f"std::is_{trait}_v<{kind}>" for trait in TRAITS.split() for kind in TYPES]
    calls = [f"{name}({a})" for name in UNARY.split() for a in NUMBERS]
    calls += [f"{name}({a}, {b})" for name in BINARY.split() for a in NUMBERS[:3] for b in NUMBERS[:3]]
    calls += [f"std::{call}" for call in calls]
    calls += [f"std::pow(std::complex<float>(), {b})" for b in (*NUMBERS, "std::complex<double>()")]
    calls += ["std::norm(1)", "std::conj(1.f)", "std::abs(std::complex<float>())", "std::plus<>()(1, 2.)"]
    facts += [f"2 * sizeof({call}) + std::is_integral_v<decltype({call})>" for call in calls]
    assert differences(tmp_path, declarations, facts) == {}


def test_a_tuple_has_its_elements_where_the_host_puts_them(tmp_path):
    cases = [members for members in TUPLES if "Empty" not in members and "::" not in members and "4" not in members]
    source = "#include <tuple>\n"
    for i, members in enumerate(cases):
        source += f"struct T{i} {{ int mark[2]; std::tuple<{members}> t; }};\n"
        source += f"__device__ T{i} t{i} = {{{{{MARK[0]}, {i}}}, {{1, 2, 3}}}};\n"
    source += f"__global__ void keep(void **to) {{ {' '.join(f'to[{i}] = &t{i};' for i in range(len(cases)))} }}"
    path = tmp_path / "tuples.cu"
    path.write_text(source)
    subprocess.run([tool("nvcc"), "-ptx", "-std=c++17", "--expt-relaxed-constexpr", path], check=True, cwd=tmp_path)
    variables = re.findall(r" t\d\[(\d+)\] = \{(.*)\}", path.with_suffix(".ptx").read_text())
    binary = kjit.compile(path, target="sm_90").binary
    assert len(variables) == len(cases)
    assert all(bytes(map(int, values.split(","))).ljust(int(size), b"\0") in binary for size, values in variables)


@needs_cccl
def test_the_stand_ins_compute_what_the_standard_says():
    source = """#include <complex>
    #include <cuda/std/tuple>
    #include <functional>
    #include <tuple>
    struct Counter { int n; constexpr int plus(int more) const { return n + more; } };
    constexpr int mixed() {
        int a = 1, b = 2;
        std::tie(a, std::ignore, b) = std::make_tuple(b, 0.5, a);
        std::tuple<long, double> wide = std::tuple(a, b);
        auto [c, d, e, f] = std::tuple_cat(wide, std::pair(3, 4));
        const auto [only] = std::array<int, 1>{5};
        std::tie(a, b) = std::pair(a * 10, b * 10);
        return a + b + c * 100 + d * 1000 + e * 10000 + f * 100000 + only * 1000000;
    }
    static_assert(mixed() == 5431230 && std::get<char>(std::tuple(1, 'x')) == 'x');
    static_assert(std::tuple(1, 2) < std::tuple(1, 3.) && std::apply(std::minus<>(), std::tuple(5, 3)) == 2);
    static_assert(std::invoke(&Counter::plus, Counter{1}, 2) == 3 && std::invoke(&Counter::n, Counter{4}) == 4);
    static_assert(std::complex<float>(1, 2) * 2.f + std::complex<float>(3, 4) == std::complex<float>(5, 8));
    __global__ void k(std::complex<float> *z, double x, int *sign) {
        z[0] *= std::exp(z[1]) / std::polar(1.f, arg(z[2])) - pow(conj(z[3]), 3);
        int unused;
        std::tie(*sign, std::ignore) = std::tuple(signbit(x), &unused);
    }"""
    assert kjit.compile(source, target="sm_90").log == ""


@pytest.mark.parametrize("in_header", [False, True])
def test_attributes_count_wherever_gcc_takes_them(tmp_path, in_header):
    (tmp_path / "types.h").write_bytes(b"\xef\xbb\xbf" + ATTRIBUTES.replace("\n", "\r\n").encode())
    assert differences(tmp_path, '#include "types.h"' if in_header else ATTRIBUTES, layouts("ABCDEFGHIJK"), "-w") == {}


def test_an_empty_member_takes_no_room_from_cpp20_on(tmp_path):
    declarations = "struct Empty {}; struct S { [[no_unique_address]] Empty e; int v; };"
    assert differences(tmp_path, declarations, layouts("S"), "-std=c++20") == {}


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ("struct E {}; struct S { [[no_unique_address]] E e; int v; };", "only with -std=c\\+\\+20"),
        ("typedef float S __attribute__((vector_size(16)));", "passes over the attribute vector_size"),
        ("struct [[nodiscard, gnu::packed]] S { char c; int v; };", "write __attribute__"),
        ("#define END } __align__(16)\ntypedef struct { int v; END S;", "right after struct"),
        ("#define TYPE(extra) typedef struct { int v; } extra S\nTYPE(__align__(16));", "right after struct"),
    ],
)
def test_an_attribute_that_cannot_be_kept_is_refused(declaration, reason):
    with pytest.raises(kjit.CompileError, match=rf"kernel.cu:\d.*{reason}"):
        kjit.compile(declaration + "\n__global__ void k(S *s) {}", target="sm_90", flags=["-w"])


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast"])
def test_a_kernels_fast_maths_stays_in_that_kernel(flag):
    module = kjit.compile("__global__ void k(float *x) { *x = 1; }", target="cpu", flags=["-Xcompiler", flag])
    module.k[1, 1](np.zeros(1, "float32"))
    assert struct.pack("<d", sys.float_info.min / 2) != bytes(8)


@pytest.mark.parametrize(
    ("target", "asked", "chosen"),
    [("sm_103", "sm_100f", "sm_100f"), ("sm_103", "sm_100a", "sm_103"), ("sm_120", "sm_100f", "sm_120")],
)
def test_a_family_is_chosen_for_each_of_its_gpus(target, asked, chosen):
    assert kjit.compile("__global__ void k() {}", target=target, flags=[f"-arch={asked}"]).target == chosen
