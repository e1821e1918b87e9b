"""Files that nvcc has whole, over an excerpt: their shards, their includes, and the daemon's memory."""

import ctypes
import json
import subprocess
from pathlib import Path

import pytest
import torch

from extension_support import build, made, needs_nvcc, routes, unique, write
from kjit.cpp_extension import build as compile_only
from kjit.cpp_extension import last_build
from recording import calls_reached

pytestmark = needs_nvcc

LAMBDAS = ["--extended-lambda"]
COUNT = 24
# The lambdas keep it from the splitter. Each of its two shards has one kernel's instances.
APPLIED = "".join(f"apply<<<1, 1>>>(x + {n}, [] __device__(int v) {{ return v + {n}; }});" for n in range(COUNT))
ADDED = "".join(f"add<{n}><<<1, 1>>>(x + {n});" for n in range(COUNT))
MANY = f"""#include <torch/types.h>
template <class F> __global__ void apply(int *x, F f) {{ FIRST *x = f(*x); }}
template <int N> __global__ void add(int *x) {{ if (N < 0) printf("never"); *x += N * SECOND; }}
void apply_all(int *x) {{ {APPLIED} }}
extern "C" int run(int *x) {{ apply_all(x); {ADDED} return HOST; }}
"""
CALL = "import ctypes, sys, torch; ctypes.CDLL(sys.argv[1]).run(None)"


def many(first="", second="2", host="1"):
    return {"k.cu": MANY.replace("FIRST", first).replace("SECOND", second).replace("HOST", host)}


def stages():
    return {name for name, seconds in last_build().files[0].stages.items() if seconds}


def instructions(calls, folder):
    """The recording runtime saves fatbins, whose one cubin follows two headers."""
    for call in calls:
        fatbin = call.module.read_bytes()
        cubin = folder / "module.cubin"
        cubin.write_bytes(fatbin[fatbin.index(b"\x7fELF") :])
        yield call._replace(module=cubin).instructions().partition(":")[2]


@pytest.fixture
def built(tmp_path, monkeypatch, capfd):
    """Gives the library, and the number of shards that were compiled for it."""
    monkeypatch.setenv("KJIT_LOG", "1")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    name = unique("sharded")

    def build_again(files):
        capfd.readouterr()
        path = build(tmp_path, files, name, extra_cuda_cflags=LAMBDAS, is_python_module=False)
        return path, made(capfd).count("kernels")

    return build_again


def test_an_edit_of_a_kernel_compiles_its_shard_alone(tmp_path, built, runtime):
    assert (built(many())[1], routes()) == (2, ["lean"])
    path, shards = built(many(second="3"))
    assert shards == 1 and not stages() & {"cudafe++", "host"}
    assert len(last_build().kernels) == 2 * COUNT
    calls = calls_reached(runtime, tmp_path, CALL, path)
    assert [call.registrations for call in calls] == ["1"] * 2 * COUNT
    assert [call.module for call in calls] == [calls[0].module] * COUNT + [calls[-1].module] * COUNT
    assert all(call.kernel.encode() in call.module.read_bytes() for call in calls)


@pytest.mark.slow
def test_shards_outlast_an_edit_of_host_code_and_have_the_whole_files_instructions(tmp_path, built, runtime):
    built(many(second="5"))
    path, shards = built(many(second="5", host="2"))
    assert shards == 0
    ours = list(instructions(calls_reached(runtime, tmp_path, CALL, path), tmp_path))
    path, shards = built({"k.cu": many(second="5")["k.cu"] + "__device__ int kept_together;\n"})
    whole = calls_reached(runtime, tmp_path, CALL, path)
    assert (shards, len({call.module for call in whole})) == (0, 1)
    assert list(instructions(whole, tmp_path)) == ours


SHARES = "__device__ int next() { static int count; return ++count; }\ntemplate <class F>"


@pytest.mark.parametrize(
    "launch", [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.gpu)]
)
def test_instances_that_share_a_static_stay_in_one_module(tmp_path, runtime, launch):
    source = many(first="*x += next();", second="2 + next()")["k.cu"].replace("template <class F>", SHARES)
    path = build(tmp_path, {"k.cu": source}, extra_cuda_cflags=LAMBDAS, is_python_module=False)
    if launch:
        assert values(path) == [3 * n + (n + 1) + (COUNT + n + 1) for n in range(COUNT)]
    else:
        assert len({call.module for call in calls_reached(runtime, tmp_path, CALL, path)}) == 1


def values(path):
    x = torch.zeros(COUNT, dtype=torch.int32, device="cuda")
    ctypes.CDLL(path).run(ctypes.c_void_p(x.data_ptr()))
    return x.tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("architectures", ["", "7.5;8.0+PTX"])
def test_shards_give_the_right_values(tmp_path, monkeypatch, architectures):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", architectures)
    files = {"k.cu": "#include <thrust/execution_policy.h>\n" + many()["k.cu"]}  # which has variables to register
    path = build(tmp_path, files, extra_cuda_cflags=LAMBDAS, is_python_module=False)
    assert b"__kjit_shard" in Path(path).read_bytes()
    assert values(path) == [3 * n for n in range(COUNT)]


@pytest.mark.parametrize("split", [0, pytest.param(len("template <int N>"), marks=pytest.mark.slow)])
def test_what_the_includes_bring_stays_lean(tmp_path, split):
    """UnpackRaw.cuh includes nothing, and counts on the header before it. A header may end within a declaration."""
    header = (
        "#include <ATen/cuda/CUDAGeneratorImpl.h>\n#include <ATen/cuda/detail/UnpackRaw.cuh>\n__managed__ int seed;\n"
    )
    code = """template <int N> __global__ void k(at::PhiloxCudaState s) {
        seed = std::get<N>(at::cuda::philox::unpack(s)); }
        void run() { k<0><<<1, 1>>>({}); }"""
    files = {"k.h": header + code[:split], "k.cu": f'#include "k.h"\n{code[split:]}'}
    compile_only(unique("includes"), write(tmp_path, files))
    assert routes() == ["lean"], last_build()


@pytest.mark.slow
def test_names_that_macros_paste_together_stay_lean(tmp_path):
    source = """#include <torch/extension.h>
        __managed__ int seed;
        void run() { LOG(INFO) << seed; LOG_IF(WARNING, seed) << seed; }"""
    compile_only(unique("logging"), write(tmp_path, {"k.cu": source}))
    assert routes() == ["lean"], last_build()


def test_the_daemons_memory_does_not_grow_with_the_number_of_large_files(tmp_path, monkeypatch, fresh_cache):
    monkeypatch.setenv("MAX_JOBS", "1")
    write(tmp_path, {"part.h": ";" * 5000, "large.h": '#include "part.h"\n' * 200})

    def peak_after(numbers):
        sources = {f"{n}.cpp": f'#include "large.h"\nint number{n};' for n in numbers}
        compile_only(unique("large"), write(tmp_path, sources))
        daemon = json.loads(subprocess.check_output(["kjit", "daemon", "status", "--json"]))["pid"]
        return int(Path(f"/proc/{daemon}/status").read_text().partition("VmHWM:")[2].split()[0])

    of_one = peak_after(range(1))
    assert peak_after(range(1, 17)) < 10 * of_one  # three files and the beginnings of the rest take about six
