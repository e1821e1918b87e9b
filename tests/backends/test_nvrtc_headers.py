"""What people include works under NVRTC, and means what it means under nvcc."""

import re
import subprocess

import pytest

import kjit
from support import ROOT
from toolchains import CUDA_INCLUDES, PACKAGES, needs_cccl, tool

STAND_INS = ROOT / "kernels/include/nvrtc"
CUB = """#include <cub/block/block_reduce.cuh>
#include "scale.h"
__global__ void k(float *x) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) x[0] = SCALE * sum + %d;
}"""
TENSOR_CORES = """#include <cuda_runtime.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
using namespace nvcuda;
namespace cg = cooperative_groups;
__global__ void k(const half *a, float *c) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), 1.0f, cg::plus<float>()));
    wmma::load_matrix_sync(left, a, 16), wmma::load_matrix_sync(right, a, 16);
    wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}"""


@pytest.mark.parametrize("standard", ["c++11", "c++14", "c++17", "c++20"])
def test_the_standard_headers_compile_without_a_warning(standard):
    names = {path.name for path in STAND_INS.iterdir() if path.is_file()} - {"complex"}
    source = "".join(f"#include <{name}>\n" for name in sorted(names))
    source += "__global__ void k(uint8_t *x) { assert(x); *x = std::min<int>(std::sqrt(*x), UINT8_MAX); }"
    module = kjit.compile(source, target="sm_90", flags=[f"-std={standard}"])
    assert (module.kernels, module.log) == (["k"], "")


@needs_cccl
def test_int64_is_long_beside_cccl():
    source = """#include <cub/cub.cuh>
    #include <cstdint>
    #include <tuple>
    #include <complex>
    #include <functional>
    static_assert(std::is_same_v<cuda::std::int64_t, long> && std::is_same_v<std::uint64_t, unsigned long>);
    __global__ void k(int64_t n, float *x) { *x = std::get<0>(std::make_tuple(INFINITY)); }"""
    module = kjit.compile(source, target="sm_90")
    assert (module.k.signature, module.log) == ("k(long n, float* x)", "")


@needs_cccl
def test_the_limits_of_floats_are_defined_once_beside_cccl():
    source = """#include <cfloat>
    #include <cuda/std/cfloat>
    #include <cuda/std/limits>
    static_assert(FLT_MAX == cuda::std::numeric_limits<float>::max() && DBL_EPSILON == 0x1p-52);
    __global__ void k() {}"""
    assert kjit.compile(source, target="sm_90").log == ""


@pytest.mark.parametrize("name", ["clz", "clzll", "ffs", "ffsll", "popcount", "popcountll"])
def test_a_stand_in_is_not_taken_for_a_constexpr_builtin(name):
    source = f"""#define IS_BUILT_IN(name) __has_builtin(name)
    #if IS_BUILT_IN(__builtin_{name})
    static_assert(__builtin_{name}(6) > 0);
    #endif
    __global__ void k() {{}}"""
    assert kjit.compile(source, target="sm_90").kernels == ["k"]


@pytest.mark.parametrize("value", ["__builtin_popcount(Pair<int, int>().second)", "offsetof(PAIR, second)"])
def test_a_stand_in_takes_an_argument_with_a_comma(value):
    source = f"""template <class A, class B> struct Pair {{ A first; B second; }};
    #define PAIR Pair<int, int>
    __global__ void k(int *x) {{ *x = {value}; }}"""
    assert kjit.compile(source, target="sm_90").log == ""


@pytest.mark.parametrize("header", ["cuda_pipeline.h", "cuda_pipeline_primitives.h", "cuda_awbarrier.h"])
def test_uint64_is_long_beside_asynchronous_copies(header):
    source = f"#include <{header}>\n__global__ void k(__mbarrier_t *barrier) {{ __mbarrier_init(barrier, 32); }}"
    module = kjit.compile(source, target="sm_90")
    assert (module.k.signature, module.log) == ("k(unsigned long* barrier)", "")


def test_source_written_for_bare_nvrtc_keeps_its_own_integers():
    source = "typedef long long int64_t; typedef unsigned uint32_t; __global__ void k(int64_t n) {}"
    assert kjit.compile(source, target="sm_90").k.signature == "k(long long n)"


def test_pytorchs_own_half_types_compile():
    source = """#include <c10/util/BFloat16.h>
    #include <c10/util/Half.h>
    __global__ void k(c10::Half *x, c10::BFloat16 *y) { *x = std::numeric_limits<c10::Half>::max(), *y *= *y; }"""
    assert kjit.compile(source, target="sm_90", include_dirs=[PACKAGES / "torch/include"]).kernels == ["k"]


def test_an_error_of_ptxas_is_shown():
    source = "__global__ void k(int *x) { __shared__ int big[20000]; big[x[0]] = 1; x[0] = big[x[1]]; }"
    with pytest.raises(kjit.CompileError, match="too much shared data"):
        kjit.compile(source, target="sm_90")


def maths_kernels():
    unary = "sqrt exp log2 sin tanh erf floor round fabs abs std::abs std::cbrt std::lround"
    binary = "pow std::pow atan2 fmod std::fmax copysign hypot"
    calls = [f"{name}({a})" for name in unary.split() for a in "fdi"]
    calls += [f"{name}({a}, {b})" for name in binary.split() for a, b in ("ff", "fi", "fd", "ii")]
    calls += ["pow(f, 2)", "fma(f, f, i)", "ldexp(f, i)", "min(f, d)", "max(i, 1u)", "std::min(f, 1.0f)", "rsqrt(f)"]
    calls += [
        "!std::isnan(f)",
        "!std::signbit(d)",
        "std::clamp(i, 1, 5)",
        "INFINITY",
        "-HUGE_VAL",
        "FLT_MAX",
        "DBL_EPSILON",
    ]
    calls += ["M_PI", "INT64_MIN", "UINT32_MAX", "SIZE_MAX", "CHAR_MIN"]
    calls += ["MAXFLOAT", "__FLT_MAX__", "__DBL_MIN__", "__INT_MAX__", "__alignof__(float4)"]
    calls += [f"__builtin_{name}(i)" for name in ("clz", "clzll", "ffs", "ffsll", "popcount", "popcountll")]
    calls += ['[=] { register int j; __asm__ __volatile__("not.b32 %0, %1;" : "=r"(j) : "r"(i)); return j; }()']
    calls += [
        f"std::numeric_limits<{kind}>::{member}"
        for kind in ("float", "double", "int8_t", "uint64_t")
        for member in ("min()", "max()", "lowest()", "epsilon()", "infinity()", "digits10 + 0")
    ]
    return {f"k{i}": call for i, call in enumerate(calls)}


def operations(ptx, name):
    """The instructions, without register numbers and labels."""
    body = re.search(rf"\.entry {name}\(.*?\n}}\n", ptx, re.DOTALL)[0]
    return re.sub(r"(%[a-z]+|\$L__BB|__local_depot|Callseq |callseq )[\d_]+|//.*|\s", "", body)


def test_maths_and_limits_compile_to_what_nvcc_gives(tmp_path):
    calls, path = maths_kernels(), tmp_path / "maths.cu"
    headers = "".join(f"#include <{name}>\n" for name in ("algorithm", "cfloat", "cmath", "cstdint", "limits"))
    template = 'extern "C" __global__ void {}(void *out, float f, double d, int i) '
    template += "{{ auto r = {}; *(decltype(r) *)out = r; }}\n"
    path.write_text(headers + "".join(template.format(*item) for item in calls.items()))
    command = [tool("nvcc"), "-ptx", "-arch=sm_90", "-std=c++17", "--expt-relaxed-constexpr", path]
    subprocess.run(command, check=True, cwd=tmp_path)
    theirs = path.with_suffix(".ptx").read_text()
    module = kjit.compile(path, target="sm_90")
    assert [
        call for name, call in calls.items() if operations(module[name].ptx, name) != operations(theirs, name)
    ] == []


@needs_cccl
def test_precompiled_headers_are_never_stale(tmp_path):
    def constants(source, *flags):
        module = kjit.compile(source, target="sm_90", include_dirs=[tmp_path], flags=flags)
        assert module.log == ""
        return set(re.findall(r"0f(4[0-9A-F]{2})00000", module.k.ptx))

    # Above the heavy include, the user's header is inside what is precompiled.
    source, header = '#include "scale.h"\n' + CUB, tmp_path / "scale.h"
    header.write_text("#ifndef SCALE\n#define SCALE 3\n#endif\n")
    assert constants(source % 5) == {"404", "40A"}
    assert constants(source % 6) == {"404", "40C"}
    header.write_text("#ifndef SCALE\n#define SCALE 7\n#endif\n")
    assert constants(source % 6) == {"40E", "40C"}
    assert constants(source % 6, "-DSCALE=9") == {"411", "40C"}
    with pytest.raises(kjit.CompileError, match=r"kernel.cu:10: error: .*oops"):
        constants(source % 6 + "\noops x;", "-DSCALE=9")


@pytest.fixture
def only_wheels(tmp_path, monkeypatch):
    """PyTorch's wheels under a major version that no toolkit has, so that none adds its headers."""
    wheel, renamed = PACKAGES / "nvidia/cu13", tmp_path / "nvidia/cu99"
    if not (wheel / "lib/libnvrtc.so.13").exists() or not (PACKAGES / "triton").exists():
        pytest.skip("PyTorch's wheels for CUDA 13 are not installed")
    (renamed / "lib").mkdir(parents=True)
    (renamed / "include").mkdir()
    for header in (wheel / "include").iterdir():
        if header.name not in ("cccl", "crt", "nv"):
            (renamed / "include" / header.name).symlink_to(header)
    for library in (wheel / "lib").glob("libnvrtc*.so.13*"):
        (renamed / "lib" / library.name.replace(".so.13", ".so.99")).symlink_to(library)
    monkeypatch.setattr("kjit._module.package_dirs", lambda: [str(tmp_path)])
    return tmp_path


def test_tensor_cores_and_groups_need_only_pytorchs_wheels(only_wheels):
    with pytest.raises(kjit.CompileError, match="pip install nvidia-cuda-crt"):
        kjit.compile(TENSOR_CORES, target="sm_90")
    (only_wheels / "triton").symlink_to(PACKAGES / "triton")
    assert "wmma.mma.sync" in kjit.compile(TENSOR_CORES, target="sm_90").k.ptx
    with pytest.raises(kjit.CompileError, match="pip install nvidia-cuda-cccl"):
        kjit.compile(CUB % 1, target="sm_90")


@pytest.mark.gpu
@needs_cccl
def test_cub_and_tensor_cores_run(tmp_path):
    import torch

    (tmp_path / "scale.h").write_text("#define SCALE 2\n")
    for offset in (1, 2):
        x = torch.ones(64, device="cuda")
        kjit.compile(CUB % offset, include_dirs=[tmp_path]).k[1, 64](x)
        assert x[0].item() == 128 + offset
    a, c = torch.ones(16, 16, device="cuda").half(), torch.zeros(16, 16, device="cuda")
    kjit.compile(TENSOR_CORES).k[1, 32](a, c)
    assert (c == 48).all()


@pytest.mark.parametrize("compiler", ["cpu", "sm_90"])
@pytest.mark.parametrize(
    "declaration",
    [
        "const double M_PI = 3; constexpr float INFINITY = 1e30f;\n#define VALUE M_PI",
        "namespace std { template <class> struct is_pod { enum { no }; }; }\n#define VALUE std::is_pod<int>::no",
        "typedef unsigned long long uint64_t;\ntypedef long long int64_t;\n#define VALUE (int64_t)1",
        "__device__ float random() { return 4; }\nconstexpr int index = 1;\n#define VALUE random() + index",
    ],
)
def test_a_source_may_define_what_bare_nvrtc_lacks(compiler, declaration):
    source = declaration + '\nextern "C" __global__ void select(double *x) { *x = VALUE; }'
    assert kjit.compile(source, target=compiler).kernels == ["select"]


THRUST = """#include <thrust/complex.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
template <class T> __global__ void sort_and_turn(T *x, int n, thrust::complex<T> *z) {
    thrust::sort(thrust::seq, x, x + n);
    *z *= thrust::complex<T>(0, x[0] * SCALE);
}"""


@needs_cccl
def test_thrust_is_built_by_nvcc():
    tool("nvcc")
    kernel = kjit.compile(THRUST, ["sort_and_turn<float>"], ["-DSCALE=(1 + 1)"], target="sm_90").sort_and_turn
    assert kernel.signature.startswith("sort_and_turn<float>(float* x, int n, thrust::")
    assert kernel.resources["registers"] > 0


@pytest.mark.gpu
@needs_cccl
def test_thrust_and_libcudacxx_run():
    import torch

    x, z = torch.tensor([3.0, 2, 5], device="cuda"), torch.tensor([1 + 0j], device="cuda")
    kjit.compile(THRUST, ["sort_and_turn<float>"], ["-DSCALE=2"]).sort_and_turn[1, 1](x, 3, z)
    assert (x.tolist(), z.item()) == ([2, 3, 5], 4j)
    source = """#include <cuda/atomic>
    #include <cuda/std/array>
    #include <cuda/std/span>
    __global__ void k(float *x) {
        cuda::std::array<float, 2> steps = {1, 2};
        for (float step : cuda::std::span(steps)) cuda::atomic_ref<float>(*x).fetch_add(step);
    }"""
    kjit.compile(source).k[2, 32](x)
    assert x[0].item() == 2 + 64 * 3


def test_cutes_spelling_of_cccls_path_keeps_int64_a_long():
    if not any((folder / "cccl").is_dir() for folder in CUDA_INCLUDES):
        pytest.skip("CCCL's headers for CUDA 13 are not installed")
    source = "#include <cccl/cuda/std/cstdint>\n__global__ void k(cuda::std::int64_t n) {}"
    assert kjit.compile(source, target="sm_90").k.signature == "k(long n)"


def test_a_gpu_that_nvrtc_does_not_know_gets_the_newest_code_that_runs_on_it(capsys):
    source = "__global__ void k() {}"
    with pytest.raises(kjit.CompileError, match="can't build for sm_999; it knows") as refusal:
        kjit.compile(source, target="sm_999")
    unknown = [name for name in ("sm_100", "sm_103", "sm_120", "sm_121") if name not in str(refusal.value)]
    if not unknown:
        pytest.skip("this NVRTC knows every GPU that kjit does")
    assert kjit.compile(source, target=unknown[0]).kernels == ["k"]
    assert f"is older than {unknown[0]}" in capsys.readouterr().err
