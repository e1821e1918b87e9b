"""Files whose host code calls CUB or Thrust. nvcc has their host half, and the library's kernels with it."""

import pytest
import torch

import kjit
from extension_support import build, kjit_check, module_with, needs_nvcc, routes, unique, write
from kjit.cpp_extension import last_build
from recording import calls_reached

pytestmark = needs_nvcc

SUMMING = """
#include <cub/device/device_reduce.cuh>
__device__ int weight() { return 3; }
__device__ int larger(int a, int b) { return a > b ? a : b; }
struct Largest { __device__ int operator()(int a, int b) const { return larger(a, b); } };
struct Span { char tag; int *data; };
template <int Step> __global__ void __launch_bounds__(32) fill(Span x) { x.data[threadIdx.x] = threadIdx.x * weight(); }
void own(int64_t address) { fill<1><<<1, 32>>>({'x', (int *)address}); }
torch::Tensor f(torch::Tensor x) {
    own((int64_t)x.data_ptr<int>());
    auto out = torch::empty({1}, x.options()), room = torch::empty({1 << 16}, x.options());
    size_t size = room.nbytes();
    cub::DeviceReduce::Reduce(room.data_ptr(), size, x.data_ptr<int>(), out.data_ptr<int>(), 32, Largest{}, 0);
    return out;
}
"""
SOURCE = module_with(SUMMING, 'm.def("f", f); m.def("own", own);')

FILLING = """
#include <cub/block/block_reduce.cuh>
%s
template <class F> __global__ void own(int *x, F f) { %s }
void run(int *x) { own<<<1, 1>>>(x, cub::NullType{}); %s }
"""


@pytest.fixture(scope="module")
def name():
    return unique("summing")


def test_an_edit_of_the_files_own_kernel_leaves_the_host_half(tmp_path, name, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_LOG", "1")
    build(tmp_path, {"a.cu": SOURCE}, name)
    assert routes() == ["lean"] and "the host code of a.cu with nvcc" in capfd.readouterr().err
    edits = [("* weight()", "* weight()\n+ 1", False), ("a > b", "a < b", True)]
    for old, new, reaches_library in edits:
        build(tmp_path, {"a.cu": SOURCE.replace(old, new)}, name)
        log = capfd.readouterr().err
        assert ("made object" in log) == reaches_library, log
        assert reaches_library or "made kernels" in log


def test_a_stub_in_nvccs_object_reaches_the_device_half(tmp_path, name, runtime):
    code = "import sys, kjit.cpp_extension as k; k.load(sys.argv[1], sys.argv[2:]).own(0)"
    (reached,) = calls_reached(runtime, tmp_path, code, name, *write(tmp_path, {"a.cu": SOURCE}))
    assert reached.kernel == "_Z4fillILi1EEv4Span" and reached.kernel in reached.kernels()
    assert reached.registrations == "1"


def test_the_kernels_of_both_halves_are_nvccs(tmp_path):
    source = """
        #include <cub/device/device_reduce.cuh>
        __device__ float mix(float a, float b) { return a * b + 1; }
        struct Mix { __device__ float operator()(float a, float b) const { return mix(a, b); } };
        __global__ void own(float *x) { __shared__ float tile[32]; tile[threadIdx.x] = mix(x[0], x[1]); *x = tile[3]; }
        void run(float *x, size_t size) { own<<<1, 32>>>(x); cub::DeviceReduce::Reduce(x, size, x, x, 9, Mix{}, 0.f); }
    """
    report = kjit_check(*write(tmp_path, {"a.cu": source}))
    assert report["same"] and report["files"][0]["route"] == "lean"


def test_a_variable_that_kernels_of_both_halves_use_stays_one(tmp_path):
    source = """
        #include <cub/device/device_for.cuh>
        template <class T> __device__ T &total() { static T value; return value; }
        struct Count { __device__ void operator()(int) const { atomicAdd(&total<int>(), 1); } };
        __global__ void own(int *x) { *x = total<int>(); }
        void run(int *x) { cub::DeviceFor::Bulk(9, Count{}); own<<<1, 1>>>(x); }
    """
    build(tmp_path, {"a.cu": source}, is_python_module=False)
    assert routes() == ["exact"] and "shares a variable" in last_build().files[0].reason


def test_a_device_variable_that_the_host_half_names_is_not_split(tmp_path):
    more = "__device__ int total; struct Count { __device__ void operator()() const { total++; } };"
    build(tmp_path, {"a.cu": FILLING % (more, "*x = total;", "Count count;")}, is_python_module=False)
    assert routes() == ["exact"] and "both need" in last_build().files[0].reason


@pytest.mark.parametrize(("device", "host", "line"), [("*x = missing;", "", 3), ("", "missing(x);", 4)])
def test_a_mistake_in_either_half_is_reported_at_its_line(tmp_path, device, host, line):
    with pytest.raises(kjit.CompileError, match=rf"a\.cu:{line}.*missing"):
        build(tmp_path, {"a.cu": FILLING % ("", device, host)}, is_python_module=False)


@pytest.mark.gpu
def test_the_library_works_on_what_the_files_own_kernel_wrote(tmp_path, name):
    module = build(tmp_path, {"a.cu": SOURCE}, name)
    assert module.f(torch.zeros(32, dtype=torch.int32, device="cuda")).item() == 31 * 3
