"""An extension's kernels, held against what nvcc says of the same source."""

import json
import pickle
import re
import subprocess

import pytest

import kjit
from extension_support import NVCC, needs_nvcc, unique, write
from kjit.cpp_extension import Build, BuiltFile, build

HEAVY = """
namespace deep {
template <int N> __global__ void __launch_bounds__(1024) heavy(float *x) {
    float r[N];
#pragma unroll
    for (int i = 0; i < N; i++) r[i] = x[threadIdx.x + i * 1024];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; i++) x[threadIdx.x + i * 1024] = r[i] * r[N - 1 - i] + r[i * 7 % N];
}
}
__global__ void staged(float *x) { __shared__ float s[48]; s[threadIdx.x] = *x; __syncthreads(); *x = s[3]; }
void run(float *x) { deep::heavy<2><<<1, 1024>>>(x); deep::heavy<96><<<1, 1024>>>(x); staged<<<1, 48>>>(x); }
"""
SMALL = """
template <int N> __global__ void k(int *x) { *x ^= N + %d; }
void run(int *x) { k<1><<<1, 1>>>(x); k<2><<<1, 1>>>(x); }
"""


def library(folder, text, **options):
    return build(unique("inspected"), write(folder, {"k.cu": text}), is_python_module=False, **options)


def figures(kernels):
    return {(each.symbol, each.target): (each.registers, each.spill_bytes, each.shared_bytes) for each in kernels}


def reported(log):
    entry = r"function '(\w+)' for '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers([^\n]*)"
    return {
        (symbol, target): (int(registers), int(spills), int([*re.findall(r"(\d+) bytes smem", rest), 0][0]))
        for symbol, target, spills, registers, rest in re.findall(entry, log, re.DOTALL)
    }


TARGETS = ["-gencode=arch=compute_80,code=[sm_80,sm_86]", "-gencode=arch=compute_90a,code=sm_90a"]


@needs_nvcc
@pytest.mark.parametrize(
    ("variables", "flags"),
    [
        ({"KJIT_DEVICE_COMPILER": "nvcc"}, ["-arch=sm_90", "-Xptxas=-O1"]),
        ({"KJIT_ROUTE": "exact"}, TARGETS),
    ],
)
def test_figures_are_those_of_nvcc(tmp_path, monkeypatch, variables, flags):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    record = library(tmp_path, HEAVY, extra_cuda_cflags=flags)
    command = [NVCC, *flags, "-res-usage", "-fatbin", "k.cu"]
    expected = reported(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr)
    assert figures(record.kernels) == expected
    assert sorted({kernel.name for kernel in record.kernels}) == ["deep::heavy<2>", "deep::heavy<96>", "staged"]


def test_nvrtc_reports_when_asked(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", "nvrtc")
    quiet = library(tmp_path, HEAVY, verbose=True)
    assert "registers" not in capfd.readouterr().err
    library(tmp_path, HEAVY, extra_cuda_cflags=["-Xptxas", "-v"], verbose=True)
    assert figures(quiet.kernels) == reported(capfd.readouterr().err)
    light, heavy, staged = quiet.kernels
    assert (light.spill_bytes, heavy.registers, staged.shared_bytes) == (0, 64, 192) and heavy.spill_bytes > 0


def sass_of(kernel):
    try:
        return kernel.sass
    except kjit.NotFoundError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("route", ["lean", pytest.param("exact", marks=needs_nvcc)])
def test_a_record_keeps_its_own_code_after_an_edit(tmp_path, monkeypatch, route):
    monkeypatch.setenv("KJIT_ROUTE", route)
    record = pickle.loads(pickle.dumps(library(tmp_path, SMALL % 0x1230)))
    (tmp_path / "k.cu").unlink()
    one, two = (kernel for kernel in record.kernels if kernel.target == record.kernels[0].target)
    assert one.ptx.count(".entry") == 1 and str(0x1231) in one.ptx and str(0x1232) in two.ptx
    assert "0x1231" in sass_of(one) and "0x1231" not in sass_of(two)


def test_a_lazy_build_s_kernels_are_compiled_for_it(tmp_path):
    record, stale = (library(tmp_path, SMALL % 0x4560, lazy=True) for _ in range(2))
    assert record.files[0].lazy and str(0x4561) in record.kernels[0].ptx
    write(tmp_path, {"k.cu": SMALL % 7})
    with pytest.raises(kjit.Error, match="build it again"):
        assert not stale.kernels


@needs_nvcc
def test_kernels_that_can_t_be_seen_are_not_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    record = library(tmp_path, SMALL % 1, extra_cuda_cflags=["--keep", f"--keep-dir={tmp_path}"])
    with pytest.raises(kjit.Error, match=r"no PTX of k\.cu"):
        assert not record.kernels


def test_rocm_s_kernels_are_left_to_its_own_tool():
    record = Build("amd", "/amd.so", False, 1.0, (BuiltFile("k.hip", "exact", "", "hipcc"),))
    with pytest.raises(kjit.Error, match=r"run roc-obj on /amd\.so"):
        assert not record.kernels


def test_an_evicted_module_is_made_again(tmp_path):
    record = library(tmp_path, SMALL % 0x7890)
    listing = subprocess.check_output(
        ["kjit", "cache", "ls", "--kind", "kernels", "--sort", "created", "-n", "1", "--json"]
    )
    subprocess.run(["kjit", "cache", "rm", json.loads(listing)["entries"][0]["key"]], check=True)
    assert str(0x7891) in record.kernels[0].ptx


@pytest.mark.parametrize("file", ["a.cpp", pytest.param("a.cu", marks=needs_nvcc)])
def test_a_macro_that_breaks_a_header_is_named(tmp_path, file):
    sources = write(tmp_path, {file: "#include <c10/util/ArrayRef.h>\nint size() { return N + WIDTH; }"})
    flags = ["-DWIDTH=2", "-DN=3"]
    with pytest.raises(kjit.CompileError, match="hint: -DN=3 reaches the headers"):
        build("clash", sources, flags, flags, is_python_module=False)
