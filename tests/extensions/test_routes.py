"""Which route takes what, and why."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch

from extension_support import (
    NVCC,
    build,
    device_compilers,
    module_with,
    needs_clang,
    needs_nvcc,
    python,
    routes,
    unique,
    write,
)
from kjit.cpp_extension import last_build

RUN = 'extern "C" void run(int *x) { k<<<1, 1>>>(x); }\n'
KERNEL = "__global__ void k(int *x) { *x = 42; }\n"

# Each stores 42 through `run`.
SPLIT = {
    "no include": {"k.cu": KERNEL + RUN},
    "a .cu that includes a .cu": {"k.cu": '#include "inner.cu.in"\n' + RUN, "inner.cu.in": KERNEL},
    "CRLF, BOM and any script": {
        "é 核.cu": ("\ufeff// 核\n#define A \\\n 1\n" + KERNEL + RUN).replace("\n", "\r\n").encode()
    },
    "Latin-1 comment": {"k.cu": b"// caf\xe9\n" + (KERNEL + RUN).encode()},
    "declared first": {"k.cu": "__global__ void k(int *);\n" + RUN + KERNEL},
    "defined in another file": {"a.cu": "__global__ void k(int *);\n" + RUN, "b.cu": KERNEL},
    "specialised": {
        "k.cu": "template <class T> __global__ void k(T *x) { *x = 1; }\n"
        "template <> __global__ void k<int>(int *x) { *x = 42; }\ntemplate __global__ void k<float>(float *);\n" + RUN
    },
    "a class of the host's in a template's header": {
        "k.cu": "#include <string>\ntemplate <bool B> struct Always { std::string why; };\n"
        "template <class Test = Always<true>> int size(Always<true> a) { return a.why.size(); }\n"
        "__device__ int size(int n) { return n; }\n__global__ void k(int *x) { *x = size(42); }\n" + RUN
    },
    "unnamed template parameter": {
        "k.cu": "#include <type_traits>\ntemplate <class T, std::enable_if_t<std::is_integral<T>::value, int> = 0>\n"
        "__global__ void k(T *x) { *x = 42; }\n" + RUN
    },
    "arguments after an unnamed one": {
        "k.cu": "template <class, bool = false, int N = 1, class...> __global__ void k(int *x) { *x = N; }\n"
        + RUN.replace("k<<<", "k<int, true, 42, char><<<")
    },
    "a thousand parameters": {
        "k.cu": f"__global__ void k(int *x{', char = 0' * 998}, int last = 42) {{ *x = last; }}\n" + RUN
    },
    "a function for both sides that only a kernel can run": {
        "k.cu": "template <class T> __host__ __device__ T plus_lane(T n) { return n + threadIdx.x; }\n"
        "__global__ void k(int *x) { *x = plus_lane(42); }\n" + RUN
    },
    "its own uint64_t": {"k.cu": "typedef unsigned long long uint64_t;\n" + KERNEL + RUN},
    "a struct that points to itself": {
        "k.cu": "struct Node { int v; struct Node *next; };\n"
        "__global__ void k(int *x, Node n = {42}) { *x = n.v; }\n" + RUN
    },
    "restricted pointers in a template": {
        "k.cu": "template <class T> __global__ void k(T *__restrict__ x) { *x = 42; }\n" + RUN
    },
    "a macro named like a header's own word": {
        "k.cu": "#define N 42\n#include <array>\n__global__ void k(int *x) { *x = std::array<int, 1>{N}[0]; }\n" + RUN
    },
    "host class beside the kernel": {
        "k.cu": "#include <string>\n#include <vector>\nstruct Log { std::vector<std::string> lines; } log_;\n"
        "struct Value { int n; Value(int n) : n(n) {} std::string text() const { return std::to_string(n); }\n"
        "  __device__ int get() const { return n; } };\n"
        "__global__ void k(int *x, Value v = 42) { *x = v.get(); }\n" + RUN
    },
    "constants and helpers": {
        "k.cu": "static const int SIX = 6;\nconstexpr int seven() { return 7; }\nenum { ONE = 1 };\n"
        "typedef struct { int n; } Box;\n__device__ const int TABLE[] = {SIX};\n"
        "__global__ void k(int *x) { Box b{TABLE[0]}; *x = b.n * seven() * ONE; }\n" + RUN
    },
    "launch from a constructor": {
        "k.cu": "__device__ int stored;\n__global__ void set() { stored = 42; }\n"
        "struct Early { Early() { set<<<1, 1>>>(); } } early;\n"
        "__global__ void k(int *x) { *x = stored; }\n" + RUN
    },
    "asynchronous copies": {
        "k.cu": "#include <cooperative_groups.h>\n#include <cooperative_groups/memcpy_async.h>\n"
        "#include <cuda_pipeline.h>\n__device__ int two[] = {40, 2};\n"
        "__global__ void k(int *x) { __shared__ int s[2]; auto block = cooperative_groups::this_thread_block();\n"
        "  __pipeline_memcpy_async(s, two, 4); __pipeline_commit(); __pipeline_wait_prior(0);\n"
        "  cooperative_groups::memcpy_async(block, s + 1, two + 1, 4); cooperative_groups::wait(block);\n"
        "  *x = s[0] + s[1]; }\n" + RUN
    },
    "what CUDAApplyUtils.cuh brings in": {
        "k.cu": "#include <ATen/ATen.h>\n#include <ATen/cuda/CUDAApplyUtils.cuh>\nusing namespace at::cuda::detail;\n"
        "__global__ void k(at::cuda::detail::TensorInfo<int, int> x, int n) {\n"
        "  gpuAtomicAdd(x.data + IndexToOffset<int, int, 1>::get(0, x), at::cuda::ATenCeilDiv(n, 2)); }\n"
        'extern "C" void run(int *x) { auto info = getTensorInfo<int, int>(at::from_blob(x, {1}, at::kInt));\n'
        "  k<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(info, at::cuda::ATenCeilDiv(165, 2)); }"
    },
    "the state of PyTorch's generator": {
        "k.cu": "#include <ATen/cuda/CUDAGraphsUtils.cuh>\n"
        "__global__ void k(int *x, at::PhiloxCudaState state = at::PhiloxCudaState(uint64_t(40), uint64_t(2))) {\n"
        "  auto seeds = at::cuda::philox::unpack(state); *x = std::get<0>(seeds) + std::get<1>(seeds); }\n" + RUN
    },
    "torch::cuda without the C++ frontend": {
        "k.cu": "#include <torch/types.h>\n#include <c10/cuda/CUDAStream.h>\n"
        + KERNEL
        + RUN.replace("1, 1", "1, 1, 0, torch::cuda::getCurrentCUDAStream()")
    },
    "rsqrt on the host": {
        "k.cu": "static_assert(sizeof(rsqrt(1.0f)) == 4);\n"
        "__global__ void k(int *x, int v = 84 * rsqrtf(4)) { *x = v; }\n" + RUN
    },
    "many instances": {
        "k.cu": "template <int N> __global__ void k(int *x) { int sum = N;"
        + " sum = sum * 1 + 0;" * 40
        + " if (N == 42) *x = sum; }\n"
        "template <int N> void all(int *x) { k<N><<<1, 1>>>(x); if constexpr (N > 0) all<N - 1>(x); }\n"
        '__global__ void clear(int *x) { *x = 0; }\nextern "C" void run(int *x) { clear<<<1, 1>>>(x); all<150>(x); }'
    },
}

# The source, the line to blame, and the reason.
NOT_SPLIT = {
    "managed": ("__managed__ int m = 42;\n__global__ void k(int *x) { *x = m; }\n" + RUN, 1, "__managed__"),
    "device lambda": (
        "template <class F> __global__ void k(int *x, F f) { *x = f(); }\n"
        "void launch(int *x) { k<<<1, 1>>>(x, [] __device__() { return 42; }); }\n"
        'extern "C" void run(int *x) { launch(x); }',
        2,
        "lambda",
    ),
    "nvcc's host maths": (
        "__global__ void k(int *x, int v) { *x = v; }\n"
        'extern "C" void run(int *x) { k<<<1, 1>>>(x, 84 * normcdff(0)); }',
        2,
        "normcdff",
    ),
}


def stored_by(path):
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    ctypes.CDLL(path).run(ctypes.c_void_p(x.data_ptr()))
    return x.item()


launches = pytest.mark.parametrize("launch", [False, pytest.param(True, marks=pytest.mark.gpu)])


@launches
@pytest.mark.parametrize("name", SPLIT)
def test_the_splitter_takes(tmp_path, name, launch):
    if "generator" in name and not NVCC.exists():
        pytest.skip("std::tuple in a kernel needs CCCL, and there is no CUDA toolkit")
    path = build(tmp_path, SPLIT[name], is_python_module=False)
    assert set(routes()) == {"lean"}, last_build()
    assert not launch or stored_by(path) == 42


@needs_nvcc
@launches
@pytest.mark.parametrize("name", NOT_SPLIT)
def test_nvcc_takes(tmp_path, name, launch):
    source, line, reason = NOT_SPLIT[name]
    path = build(
        tmp_path,
        {"k.cu": source, "other.cu": "__global__ void other() {}"},
        extra_cuda_cflags=["--extended-lambda"],
        is_python_module=False,
    )
    assert routes() == ["exact", "lean"]
    assert last_build().files[0].reason.startswith(f"k.cu:{line}: ")
    assert reason in last_build().files[0].reason
    assert not launch or stored_by(path) == 42


def test_host_side_thrust_is_declined_before_any_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    with pytest.raises(RuntimeError, match=r"k\.cu:2: host code uses thrust.*\n.*KJIT_ROUTE"):
        build(tmp_path, {"k.cu": "#include <thrust/sort.h>\nvoid f(int *x) { thrust::sort(x, x + 1); }"})


@pytest.mark.parametrize(
    "statements",
    [
        "typeof(*x) y = 1; *x = y;",
        "*x = ({ int y = 3; y + 1; });",
        "*x = *x ?: 3;",
        "switch (*x) { case 1 ... 3: *x = 0; }",
        "int2 y = {\n.x = 1,\n.y = 2}; *x = y.x;",
        "*(int2 *)x = (int2){1, 2};",
        "int größe = 2; *x = größe;",
        "*x = std::numeric_limits<float>::signaling_NaN();",
        'printf("%" PRIuLEAST8, 1);',
    ],
)
def test_what_only_nvrtc_lacks_is_no_mistake(tmp_path, monkeypatch, statements):
    files = {"k.cu": f"#include <inttypes.h>\n__global__ void k(int *x) {{ {statements} }}"}
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", "nvrtc")
    with pytest.raises(RuntimeError, match=r"A slower route may take k\.cu"):
        build(tmp_path, files)
    if NVCC.exists():
        monkeypatch.delenv("KJIT_DEVICE_COMPILER")
        build(tmp_path, files, is_python_module=False)
        assert device_compilers() == ["nvcc"]


def test_a_fragment_in_host_code_is_no_mistake(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    source = (
        "#include <mma.h>\nusing namespace nvcuda;\nusing F = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;"
    )
    with pytest.raises(RuntimeError, match=r"A slower route may take k\.cu"):
        build(tmp_path, {"k.cu": source + "int n = F::num_elements;"})


def test_halves_that_disagree_are_declined(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    source = "struct S {\n#ifdef __CUDA_ARCH__\nint a;\n#endif\nint b; };\n__global__ void k(S) {}"
    with pytest.raises(RuntimeError, match="lay out a kernel's parameters differently"):
        build(tmp_path, {"k.cu": source})


@needs_nvcc
def test_a_file_remembers_that_it_fell_back(tmp_path, monkeypatch, capfd):
    files, name = {"k.cu": NOT_SPLIT["nvcc's host maths"][0], "a.cpp": "int a;"}, unique("remembers")
    build(tmp_path, files, name, is_python_module=False)
    monkeypatch.setenv("KJIT_LOG", "1")
    capfd.readouterr()
    build(tmp_path, {**files, "a.cpp": "int remembered;"}, name, is_python_module=False)
    assert capfd.readouterr().err.count(" -c ") == 1
    assert "normcdff" in last_build().files[0].reason


def test_a_class_gets_the_real_bindings_and_its_neighbour_the_thin_ones(tmp_path):
    bindings = 'py::class_<Counter>(m, "Counter").def(py::init()).def_readwrite("n", &Counter::n); m.def("f", f);'
    files = {
        "module.cpp": module_with("struct Counter { int n = 4; };\ntorch::Tensor f();", bindings),
        "f.cpp": "#include <torch/types.h>\ntorch::Tensor f() { return torch::ones({2}, torch::requires_grad()); }",
    }
    module = build(tmp_path, files)
    assert routes() == ["lean", "lean"]
    assert module.Counter().n == 4
    assert module.f().requires_grad


def test_maths_overloads_follow_the_includes(tmp_path):
    """Without Python.h there is no <math.h>, and under PyTorch's own build too, sqrt of a float is a double."""
    source = '#include <ATen/core/Tensor.h>\nextern "C" int f() { return sizeof(sqrt(1.0f)); }'
    assert ctypes.CDLL(build(tmp_path, {"a.cpp": source}, is_python_module=False)).f() == 8
    assert routes() == ["lean"]


def test_a_macro_that_a_later_header_redefines(tmp_path):
    source = '#define EOF 5\n#include <stdio.h>\nextern "C" int f() { return EOF; }'
    assert ctypes.CDLL(build(tmp_path, {"a.cpp": source}, is_python_module=False)).f() == -1
    assert last_build().files[0].reason == "a.cpp:1: a later header defines the macro EOF too"


@pytest.mark.parametrize("abi", [0, 1])
def test_the_abi_on_the_command_line_costs_no_question_for_each_include(tmp_path, monkeypatch, capfd, abi):
    monkeypatch.setenv("KJIT_LOG", "1")
    source = "".join(f"#include <{header}>\n" for header in ("forward_list", "bitset", "stack", "string"))
    source += 'extern "C" int f() { return 100 * _GLIBCXX_USE_CXX11_ABI + sizeof(std::string); }'
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
    path = build(tmp_path, {"a.cpp": source}, is_python_module=False, extra_cflags=flags)
    assert (ctypes.CDLL(path).f(), routes()) == ([8, 132][abi], ["lean"])
    assert capfd.readouterr().err.count("made macros installed macros") <= 1


def test_less_common_parts_of_pytorch_are_lean(tmp_path):
    body = """
        #include <ATen/cuda/CUDAContext.h>
        #include <ATen/cuda/CUDAEvent.h>
        #include <c10/cuda/CUDAGuard.h>
        void unused() {
            at::cuda::CUDAStreamGuard guard(at::cuda::getStreamFromPool());
            at::cuda::CUDAEvent().record();
        }
        torch::Tensor f(torch::Tensor x) {
            namespace F = torch::nn::functional;
            TORCH_CHECK_EQ(x.dim(), 1);
            if (x.dim() > 1) LOG(INFO) << "never";
            LOG_IF(WARNING, x.dim() > 1) << "a second name that a macro pastes together";
            static auto negate = c10::Dispatcher::singleton().findSchemaOrThrow("aten::neg", "")
                .typed<at::Tensor(const at::Tensor &)>();
            return F::pad(negate.call(torch::special::expm1(x)), F::PadFuncOptions({1, 1}));
        }
    """
    x = torch.rand(3)
    module = build(tmp_path, {"a.cpp": module_with(body)}, with_cuda=True)
    assert routes() == ["lean"]
    assert torch.equal(module.f(x), torch.nn.functional.pad(-x.expm1(), (1, 1)))


@needs_clang
def test_clang_as_the_host_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    path = build(tmp_path, SPLIT["specialised"], extra_cuda_cflags=["-O2"], is_python_module=False)
    assert routes() == ["lean"]
    assert Path(path).read_bytes().count(b"\0_Z1kIfEvPT_\0") >= 2


@needs_clang
def test_clang_has_a_precompiled_header_of_its_own(tmp_path, fresh_cache, monkeypatch, capfd):
    monkeypatch.setenv("CXX", "clang++")
    monkeypatch.setenv("KJIT_LOG", "1")
    for factor, flags in [(2, []), (3, []), (4, ["-O3", "-fvisibility=hidden"])]:
        source = module_with(f"torch::Tensor f(torch::Tensor x) {{ return {factor} * x + __clang__; }}")
        assert build(tmp_path, {"a.cpp": source}, extra_cflags=flags).f(torch.ones(1)).item() == factor + 1
        assert routes() == ["lean"]
        log = capfd.readouterr().err
        assert "-include-pch" in log
        assert ("made headers" in log) == (factor != 3)


def test_a_kernel_with_a_very_long_name_is_split(tmp_path, monkeypatch):
    """libstdc++'s demangler gives up on a symbol of over 1,024 bytes, as CuTe's are."""
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    source = f"""
        template <int... N> struct List {{}};
        template <class T> __global__ void k(int *x) {{ *x = 42; }}
        extern "C" void run(int *x) {{ k<List<{", ".join(map(str, range(400)))}>><<<1, 1>>>(x); }}
    """
    path = build(tmp_path, {"k.cu": source}, is_python_module=False)
    assert device_compilers() == ["nvrtc"]
    assert not torch.cuda.is_available() or stored_by(path) == 42


def test_no_toolkit_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "nowhere"))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;9.0+PTX")
    build(tmp_path, SPLIT["no include"], is_python_module=False)
    assert routes() == ["lean"]
    with pytest.raises(RuntimeError, match=r"k\.cu:1: .*__managed__.*\n.*install a CUDA toolkit"):
        build(tmp_path, {"k.cu": NOT_SPLIT["managed"][0]})


RECORDING_RUNTIME = """
#include <stdio.h>
#include <string.h>
static const void *stubs[999]; static const char *names[999]; static int count;
void __cudaRegisterFunction(void *module, const void *stub, char *_, const char *name) {
    if (strncmp(name, "_Z1k", 4) == 0) stubs[count] = stub, names[count++] = name;
}
struct Dim { unsigned x, y, z; };
static struct Dim pushed[2]; static size_t bytes;
int __cudaPushCallConfiguration(struct Dim grid, struct Dim block, size_t shared) {
    pushed[0] = grid, pushed[1] = block, bytes = shared;
    return 0;
}
int __cudaPopCallConfiguration(struct Dim *grid, struct Dim *block, size_t *shared) {
    *grid = pushed[0], *block = pushed[1], *shared = bytes;
    return 0;
}
int cudaLaunchKernel(const void *stub, struct Dim grid, struct Dim block, void **arguments, size_t shared) {
    for (int i = 0; i < count; i++)
        if (stubs[i] == stub) printf("%s %u %u %zu %d\\n", names[i], grid.x, block.y, shared, *(int *)arguments[1]);
    return 0;
}
"""


def test_stubs_launch_their_own_kernels(tmp_path):
    """With no GPU: a stand-in for the runtime shows what is registered and launched."""
    source = """
        template <class T> __global__ void k(T *, int) {}
        __global__ void k(char *, int) {}
        template <class = void, int N = 4> __global__ void k(short *, const long &) {}
        extern "C" void run() {
            k<<<2, dim3(1, 3), 4>>>((float *)0, 5);
            k<<<6, 1>>>((char *)0, 7);
            k<void, 8><<<1, 1>>>((short *)0, *(long *)16);
        }
    """
    path = build(tmp_path, {"k.cu": source}, is_python_module=False)
    write(tmp_path, {"runtime.c": RECORDING_RUNTIME})
    subprocess.run(["cc", "-shared", "-fPIC", "runtime.c", "-o", "runtime.so"], cwd=tmp_path, check=True)
    code = """
        import ctypes, sys
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # before PyTorch brings the real runtime
        import torch
        ctypes.CDLL(sys.argv[2]).run()
    """
    launched = python(code, tmp_path / "runtime.so", path).stdout.splitlines()
    assert launched == ["_Z1kIfEvPT_i 2 3 4 5", "_Z1kPci 6 1 0 7", "_Z1kIvLi8EEvPsRKl 1 1 0 16"]


@needs_nvcc
@launches
def test_nvcc_takes_a_whole_file_over_the_excerpt(tmp_path, launch):
    text = """
        #include <torch/extension.h>
        template <class F> __global__ void k(at::Half *x, F f) { *x = f(*x); }
        torch::Tensor f(torch::Tensor x) {
            auto y = torch::clone(x);
            k<<<1, 1>>>(y.data_ptr<at::Half>(), [] __device__(float v) { return v * 2; });
            return y;
        }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", f); }
    """
    module = build(tmp_path, {"k.cu": text}, extra_cuda_cflags=["--extended-lambda"])
    assert (routes(), device_compilers()) == (["lean"], ["nvcc"])
    assert not launch or module.f(torch.tensor([21], dtype=torch.half, device="cuda")).item() == 42


@pytest.mark.parametrize("side", ["__device__", "__host__"])
@pytest.mark.parametrize(
    ("header", "signature"),
    [
        ("cuda/std/type_traits", "template <class T, cuda::std::enable_if_t<sizeof(T) == 4, int> = 0> {} int put(T *)"),
        ("cuda_fp16.h", "template <class T = __half> {} int put(T *)"),
        ("cuda_bf16.h", "template <class T> {} auto put(T *) -> decltype(sizeof(__nv_bfloat16))"),
    ],
)
def test_a_signature_keeps_the_header_that_it_needs(tmp_path, monkeypatch, capfd, side, header, signature):
    text = f"""
        #include <{header}>
        {signature.format(side)} {{ return 1; }}
        int on_host() {{ int put = 42; return put; }}
        __global__ void k(int *x) {{ int put = 42; *x = put; }}
    """
    monkeypatch.setenv("KJIT_LOG", "1")
    build(tmp_path, {"k.cu": text + RUN}, is_python_module=False)
    assert routes() == ["lean"] and "stepping down" not in capfd.readouterr().err


def test_an_autograd_function_is_lean(tmp_path):
    body = """
        using namespace torch::autograd;
        struct Triple : Function<Triple> {
            static at::Tensor forward(AutogradContext *, at::Tensor x) { return 3 * x; }
            static variable_list backward(AutogradContext *, variable_list given) { return {7 * given[0]}; }
        };
        std::pair<at::Tensor, py::dict> f(at::Tensor x) {
            py::dict said;
            said["dim"] = x.dim();
            return {Triple::apply(x), said};
        }
    """
    x = torch.ones(2, requires_grad=True)
    y, said = build(tmp_path, {"a.cpp": module_with(body)}).f(x)
    assert routes() == ["lean"], last_build()
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), said) == ([3, 3], [7, 7], {"dim": 1})


@needs_nvcc
@launches
def test_relocatable_device_code_is_linked(tmp_path, launch):
    files = {
        "a.cu": "__device__ int answer();\n__global__ void k(int *x) { *x = answer(); }\n" + RUN,
        "b.cu": "__device__ int answer() { return 42; }",
    }
    path = build(tmp_path, files, extra_cuda_cflags=["-rdc=true"], is_python_module=False)
    assert routes() == ["exact", "exact"]
    assert not launch or stored_by(path) == 42


def test_operators_of_the_stable_interface_are_replaced(tmp_path):
    space = unique("stable")
    text = """
        #include <torch/csrc/stable/library.h>
        int64_t f() { return %d; }
        STABLE_TORCH_LIBRARY(SPACE, m) { m.def("f() -> int"); }
        STABLE_TORCH_LIBRARY_IMPL(SPACE, CompositeExplicitAutograd, m) { m.impl("f", TORCH_BOX(&f)); }
    """.replace("SPACE", space)
    for value in (1, 2, 1):
        build(tmp_path, {"a.cpp": text % value}, space, is_python_module=False)
        assert getattr(torch.ops, space).f() == value
