"""What must work on every platform. run.py copies this beside tests/cases, and runs it on the installed wheel."""

import ctypes
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kjit
from cases.run import CASES
from kjit import cpp_extension
from kjit.cpp_extension import last_build, load_inline

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"
needs_cuda_torch = pytest.mark.skipif(not torch.version.cuda, reason="this PyTorch is built without CUDA")


def routes():
    return {file.route for file in last_build().files}


@pytest.fixture(autouse=True)
def lean_only(monkeypatch):
    """Where lean declines, the test fails at once with the reason, rather than after a slow build."""
    monkeypatch.setenv("KJIT_ROUTE", "lean")


def version_in(text):
    return re.search(r"\d+(\.\d+)*", text)[0] if text else "none"


@pytest.fixture(scope="session", autouse=True)
def checkup():
    done = subprocess.run(["kjit", "doctor", "--json"], stdout=subprocess.PIPE, text=True)
    reply = json.loads(done.stdout)
    parts = reply["parts"]
    is_from_conda = any(Path(sys.prefix).glob("conda-meta/pytorch-*"))
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "CPU only"
    described = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "PyTorch": f"{version_in(torch.__version__)}, {build}, {'conda-forge' if is_from_conda else 'pip'}",
        "NVRTC": version_in(parts["nvrtc"]),
        "nvcc": version_in(parts["toolkit"]) + (", wheel" if "site-packages" in (parts["toolkit"] or "") else ""),
        "compiler": re.match(r"\S+ \d+", parts["host_compiler"])[0],
        "on a GPU": "yes" if HAS_GPU else "no",
    }
    Path("platform.json").write_text(json.dumps(described))
    yield reply
    subprocess.run(["kjit", "daemon", "stop"], check=True)


def test_doctor_finds_the_environments_own_parts(checkup):
    assert checkup["problems"] == []
    assert checkup["parts"]["extension"].startswith("built, imported and called")
    assert kjit.__file__.startswith(sys.prefix)
    assert f" at {sys.prefix}/" in checkup["parts"]["nvrtc"]


SCALE = "__global__ void scale(float *x, float by) { x[threadIdx.x] *= by; }"


@pytest.mark.parametrize("make", [np.array, torch.tensor], ids=["numpy", "torch"])
def test_a_kernel_runs_on_the_cpu(make):
    x = make(np.float32([1, 2, 3]))
    kjit.compile(SCALE, target="cpu").scale[1, 3](x, 2.0)
    assert x.tolist() == [2, 4, 6]


KERNELS = {
    "constants": "#include <math.h>\n#include <stdint.h>\n__global__ void k(float *x, int64_t n) { x[n] = -INFINITY; }",
    "half": """#include <cuda_bf16.h>
        #include <cuda_fp16.h>
        __global__ void k(__half *x, __nv_bfloat16 *y) { *x = __float2half(__bfloat162float(*y)); }""",
    "wmma": """#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void k(float *x) {
            fragment<accumulator, 16, 16, 16, float> sum;
            fill_fragment(sum, 1);
            store_matrix_sync(x, sum, 16, mem_row_major);
        }""",
    "groups": """#include <cooperative_groups.h>
        #include <stdint.h>
        __global__ void k(int64_t *x) { *x = cooperative_groups::this_thread_block().thread_rank(); }""",
    "cub": """#include <stdint.h>
        #include <cub/block/block_reduce.cuh>
        __global__ void k(int64_t *x) { *x = cub::BlockReduce<int64_t, 64>().Sum(x[threadIdx.x]); }""",
}


def has_header(name):
    places = ["targets/*/include", "lib/*/site-packages/nvidia/*/include"]
    return any(any(Path(sys.prefix).glob(f"{place}/{below}{name}")) for place in places for below in ("", "cccl/"))


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_for_the_gpu(name):
    if name == "cub" and not has_header("cub"):
        pytest.skip("PyTorch's wheels have no CUB")
    if name == "wmma" and not has_header("crt/mma.h") and not any(Path(sys.prefix).glob("lib/*/site-packages/triton")):
        pytest.skip("this environment has neither nvcc's headers nor Triton's copy of them")
    assert kjit.compile(KERNELS[name], target="sm_80").binary.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "name", [name if name == "cpu_op" else pytest.param(name, marks=needs_cuda_torch) for name in CASES]
)
def test_a_case_builds_on_lean(name, monkeypatch):
    """Its result is checked too, where it can run."""
    can_run = HAS_GPU or name == "cpu_op"
    for factory in () if can_run else ("rand", "randint"):
        real = getattr(torch, factory)
        monkeypatch.setattr(torch, factory, lambda *sizes, real=real, device=None, **more: real(*sizes, **more))
    if not can_run:
        monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    steps = CASES[name](cpp_extension)
    for _ in range(3 if can_run else 2):
        next(steps)
    assert routes() == {"lean"}


def test_errors_and_containers_cross_to_python():
    source = """
    std::vector<int64_t> sizes(torch::Tensor x, std::string why) { TORCH_CHECK(x.dim(), why); return x.sizes().vec(); }
    """
    module = load_inline("crossing", source, functions=["sizes"])
    assert module.sizes(torch.ones(2, 3), "") == [2, 3]
    with pytest.raises(RuntimeError, match="a scalar"):
        module.sizes(torch.tensor(1), "a scalar")


WITH_A_CLASS = """
enum class Side { left, right };
struct Box { Side side = Side::right; int64_t size(torch::Tensor x) { return x.numel(); } };
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    py::enum_<Side>(m, "Side", py::module_local()).value("left", Side::left).value("right", Side::right);
    py::class_<Box> box(m, "Box", py::module_local());
    box.def(py::init()).def_readwrite("side", &Box::side).def("size", &Box::size);
}
"""


@pytest.mark.parametrize("flag", ["-fopenmp", "-DNDEBUG"])
def test_a_class(flag):
    """With g++, pybind11's own code is prebuilt: over the common precompiled header, and then over text."""
    module = load_inline(f"classes_{flag[2:]}", WITH_A_CLASS, extra_cflags=[flag])
    assert (module.Box().side, module.Box().size(torch.ones(3))) == (module.Side.right, 3)


WITH_A_GRADIENT = """
using namespace torch::autograd;
struct Square : Function<Square> {
    static at::Tensor forward(AutogradContext *context, at::Tensor x) {
        context->save_for_backward({x});
        return x * x;
    }
    static variable_list backward(AutogradContext *context, variable_list given) {
        return {2 * context->get_saved_variables()[0] * given[0]};
    }
};
at::Tensor square(at::Tensor x) { return Square::apply(x); }
"""


def test_an_autograd_function():
    """With g++, autograd's inline functions are prebuilt, and differ from one PyTorch to the next."""
    x = torch.tensor(3.0, requires_grad=True)
    load_inline("gradient", WITH_A_GRADIENT, functions=["square"]).square(x).backward()
    assert (x.grad.item(), routes()) == (6, {"lean"})


HALF_KERNEL = """
#include <cooperative_groups.h>
template <class T> __global__ void clamp(T *x, int64_t n) {
    int64_t i = cooperative_groups::this_grid().thread_rank();
    if (i < n && float(x[i]) < 0) x[i] = T(-INFINITY);
}
void run(torch::Tensor x) {
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "clamp", [&] {
        clamp<<<1, 32>>>(x.data_ptr<scalar_t>(), x.numel());
    });
}
"""


@needs_cuda_torch
def test_pytorchs_types_in_a_kernel():
    module = load_inline("halves", "void run(torch::Tensor x);", HALF_KERNEL, functions=["run"])
    assert routes() == {"lean"}
    if HAS_GPU:
        x = torch.tensor([-1.0, 2.0], dtype=torch.half, device="cuda")
        module.run(x)
        assert x.tolist() == [-float("inf"), 2]


@needs_cuda_torch
def test_exact_builds_with_nvcc_or_says_what_is_missing(checkup, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    cpp = '#include <cuda_runtime_api.h>\nextern "C" int version() { int v = 0; cudaRuntimeGetVersion(&v); return v; }'
    cuda = '__global__ void k() {}\nextern "C" int seven(bool launch) { if (launch) k<<<1, 1>>>(); return 7; }'
    options = {"no_implicit_headers": True, "is_python_module": False}
    if not checkup["parts"]["toolkit"]:
        with pytest.raises(kjit.Error, match="nvcc"):
            load_inline("exact", "", cuda, **options)
        return
    library = ctypes.CDLL(load_inline("exact", cpp, cuda, **options))
    assert library.seven(HAS_GPU) == 7
    assert routes() == {"exact"}


SETUP = """
from setuptools import Extension, setup
from kjit.cpp_extension import BuildExtension, CppExtension, CUDAExtension, last_build
setup(name="shipped", ext_modules=[Extension("plain", ["plain.cpp"]), {extension}],
      cmdclass={{"build_ext": BuildExtension}})
assert {{file.route for file in last_build().files}} == {{"lean"}}, last_build()
"""


def test_setup_py(checkup):
    """The plain extension is built by PyTorch's own class, on the same object."""
    Path("cases/plain.cpp").write_text('extern "C" int seven() { return 7; }')
    name, extension = "cpu_op", 'CppExtension("cpu_op", ["cpu_op/op.cpp"])'
    if checkup["parts"]["toolkit"]:
        name, extension = "int_add", 'CUDAExtension("int_add", ["int_add/module.cpp", "int_add/sum.cu"])'
    Path("cases/setup.py").write_text(SETUP.format(extension=extension))
    subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace"], cwd="cases", check=True)
    subprocess.run([sys.executable, "-c", f"import torch, {name}"], cwd="cases", check=True)
    assert ctypes.CDLL(str(next(Path("cases").resolve().glob("plain.*.so")))).seven() == 7


def test_setup_py_links_device_code(tmp_path, monkeypatch):
    if not Path(sys.prefix, "bin/nvcc").exists():
        pytest.skip("dlink=True asks for link-time optimisation, which takes a whole toolkit")
    monkeypatch.delenv("KJIT_ROUTE")
    (tmp_path / "f.cu").write_text("__device__ int one() { return 1; }")
    (tmp_path / "k.cu").write_text("__device__ int one();\n__global__ void k(int *x) { *x = one(); }")
    extension = 'CUDAExtension("linked", ["k.cu", "f.cu"], dlink=True, extra_compile_args={"nvcc": ["-rdc=true"]})'
    (tmp_path / "plain.cpp").write_text("")
    (tmp_path / "setup.py").write_text(SETUP.format(extension=extension).replace('"lean"', '"exact"'))
    subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace"], cwd=tmp_path, check=True)
    assert ctypes.CDLL(str(next(tmp_path.glob("linked.*.so"))), mode=os.RTLD_NOW)
