"""Lazy builds. Without a GPU, a stand-in for the CUDA runtime shows which module each launch would run."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
import torch

import kjit
from extension_support import module_with, needs_nvcc, unique, write
from kjit.cpp_extension import build, last_build, load
from recording import calls_reached

SCALING = """
template <int Factor> __global__ void scale(float *x) { x[threadIdx.x] *= Factor; }
template <int Factor = 1> void launch(int factor, float *x) {
    if (factor == Factor) scale<Factor><<<1, 4>>>(x);
    if constexpr (Factor < 48) launch<Factor + 1>(factor, x);
}
void f(int64_t factor, int64_t address) { launch(factor, (float *)address); }
"""

BUILD_LAZILY = """
import json, subprocess, sys
from kjit.cpp_extension import build
say = lambda *words: json.loads(subprocess.check_output(["kjit", *words, "--json"]))
modules = lambda: {entry["key"] for entry in say("cache", "ls", "--kind", "kernels")["entries"]}
earlier = modules()
record = build(sys.argv[1], sys.argv[2:], lazy=True)
assert record.files[0].lazy
"""
# The rest is compiled in the background. A stopped daemon gives that up, but may have finished a batch by then.
FIRST_USES = f"""{BUILD_LAZILY}
say("daemon", "stop")
for key in modules() - earlier:
    say("cache", "rm", key)
module = record.load()
"""


@pytest.fixture
def uses(runtime, tmp_path):
    def run(files, calls, start=FIRST_USES, **environment):
        return calls_reached(runtime, tmp_path, start + calls, unique("lazy"), *write(tmp_path, files), **environment)

    return run


def ask(operation):
    return json.loads(kjit._native.request(json.dumps({"op": operation})))


def wait_for_background():
    while ask("status")["background_builds"]:
        time.sleep(0.1)


@pytest.fixture(autouse=True)
def no_background_left():
    yield
    wait_for_background()


@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_a_first_use_compiles_its_own_instance_once(uses, compiler):
    source = module_with(SCALING.replace("*= Factor", f"*= Factor + {time.time_ns() % 9973}"))
    calls = "module.f(7, 0); module.f(30, 0); module.f(7, 0)"
    first, second, again = uses({"a.cu": source}, calls, KJIT_DEVICE_COMPILER=compiler)
    assert (first.kernel, second.kernel) == ("_Z5scaleILi7EEvPf", "_Z5scaleILi30EEvPf")
    assert first.kernels() == {first.kernel} and second.kernels() == {second.kernel}
    assert again == first and first.registrations == "1"


def test_a_first_use_needs_neither_the_sources_nor_the_cache_nor_the_builds_settings(uses, fresh_cache, pool, tmp_path):
    change = f"""
import os
os.remove(sys.argv[2])
os.remove(record.path)
os.environ.update(KJIT_CACHE_DIR={str(fresh_cache)!r}, TORCH_CUDA_ARCH_LIST="8.0", CUDA_HOME="/nowhere", CC="none")
os.environ["PATH"] = "/nowhere"
module.f(3, 0)
"""
    (reached,) = uses({"a.cu": module_with(SCALING)}, change, KJIT_CACHE_DIR=str(pool.cache))
    assert reached.kernels() == {"_Z5scaleILi3EEvPf"}
    assert b"sm_90" in reached.module.read_bytes()


def test_a_library_that_was_written_again_still_finds_its_compilers(uses):
    start = FIRST_USES.replace("module = record.load()", "import os; os.remove(record.path); module = record.load()")
    (reached,) = uses({"a.cu": module_with(SCALING)}, "module.f(5, 0)", start)
    assert reached.kernel == "_Z5scaleILi5EEvPf"


def test_each_call_on_a_kernels_address_is_a_first_use_in_any_file(uses):
    kernels = (
        "template <int N> __global__ void k() {}\nconst void *pick(int n) { const void *all[] = {%s}; return all[n]; }"
    )
    host = """
    #include <cuda_runtime.h>
    extern "C" cudaError_t cudaFuncGetParamCount(const void *, size_t *); // from CUDA 13.2
    const void *pick(int n);
    int f() {
        int blocks;
        cudaFuncAttributes attributes;
        cudaLaunchConfig_t settings{};
        int errors = cudaFuncSetAttribute(pick(0), cudaFuncAttributeMaxDynamicSharedMemorySize, 0);
        errors += cudaFuncGetAttributes(&attributes, pick(1));
        errors += cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, pick(2), 32, 0, 0);
        errors += cudaLaunchKernelExC(&settings, pick(3), nullptr);
        errors += cudaLaunchKernel(pick(4), 1, 1, nullptr, 0, 0);
        return errors + cudaFuncGetParamCount(pick(5), nullptr);
    }"""
    files = {"a.cu": kernels % ", ".join(f"(const void *)k<{n}>" for n in range(6)), "b.cpp": module_with(host)}
    reached = uses(files, "assert module.f() == 0")
    assert [each.kernel for each in reached] == [f"_Z1kILi{n}EEvv" for n in range(6)]


@pytest.mark.parametrize(
    "shared",
    [
        "__device__ int total; __global__ void put(int *) { total++; } __global__ void get(int *x) { *x = total; }",
        "template <class T> __device__ T total;"
        "__global__ void put(int *) { total<int>++; } __global__ void get(int *x) { *x = total<int>; }",
        "__device__ int one() { return 1; } __global__ void put(int *x) { *(int (**)())x = one; }"
        "__global__ void get(int *x) { *x = (*(int (**)())x)(); }",
    ],
    ids=["variable", "variable template", "function pointer"],
)
def test_kernels_that_share_something_come_from_one_module(uses, shared):
    templates = shared.replace("__global__", "template <int N> __global__")
    launches = "void f() { put<0><<<1, 1>>>(nullptr); get<0><<<1, 1>>>(nullptr); }"
    put, get = uses({"a.cu": module_with(f"{templates}\n{launches}")}, "module.f()")
    assert put.module == get.module and put.kernels() >= {put.kernel, get.kernel}


def test_threads_that_meet_at_a_first_use_register_it_once(uses):
    source = module_with(SCALING, 'm.def("f", f, py::call_guard<py::gil_scoped_release>()); m.def("held", f);')
    calls = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(8).map(lambda n: (module.f if n % 2 else module.held)(11 + n // 4, 0), range(8)))
"""
    reached = uses({"a.cu": source}, calls)
    assert len(reached) == 8 and {each.registrations for each in reached} == {"1"}


def test_what_only_the_assembler_refuses_is_raised_at_the_first_use(uses):
    kernel = """
    template <int Size> __global__ void k(char *x) { __shared__ char tile[Size]; tile[x[0]] = x[1]; x[2] = tile[x[3]]; }
    void f(bool large) { large ? k<1 << 20><<<1, 1>>>(nullptr) : k<16><<<1, 1>>>(nullptr); }"""
    calls = """
import pytest
with pytest.raises(RuntimeError, match="(?s)at its first use.*too much shared data"):
    module.f(True)
module.f(False)
"""
    assert [each.kernel for each in uses({"a.cu": module_with(kernel)}, calls)] == ["_Z1kILi16EEvPc"]


@needs_nvcc
def test_a_first_use_packs_every_architecture(uses):
    (reached,) = uses({"a.cu": module_with(SCALING)}, "module.f(2, 0)", TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX")
    image = reached.module.read_bytes()
    assert b"sm_80" in image and b"sm_90" in image


def test_the_rest_is_compiled_in_the_background(tmp_path):
    name, sources = unique("lazy"), write(tmp_path, {"a.cu": module_with(SCALING.replace("48", "47"))})
    record = build(name, sources, lazy=True)
    assert record.files[0].lazy and record.files[0].route == "lean"
    wait_for_background()
    eager = build(name, sources)
    assert eager.cache_hit and not eager.files[0].lazy
    assert build(name, sources, lazy=True).path == eager.path


def test_a_first_use_takes_what_the_background_has_made(uses):
    wait = """
import json, time, kjit
ask = lambda operation: json.loads(kjit._native.request(json.dumps({"op": operation})))
while ask("status")["background_builds"]:
    time.sleep(0.1)
before = ask("cache_stats")["compiles"]
module.f(1, 0); module.f(2, 0); module.f(46, 0)
assert ask("cache_stats")["compiles"] == before
"""
    start = BUILD_LAZILY + "module = record.load()"
    one, two, _ = uses({"a.cu": module_with(SCALING.replace("48", "46"))}, wait, start)
    assert one.kernel in one.kernels() and two.kernel in two.kernels() and len(one.kernels()) > 1


@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)])
def test_a_mistake_in_an_instance_that_is_never_used_comes_from_the_build(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", compiler)
    source = SCALING.replace("x[threadIdx.x] *=", "if constexpr (Factor == 40) x[Factor].missing(); *x *=")
    with pytest.raises(kjit.CompileError, match=r"a\.cu:3"):
        build(unique("lazy"), write(tmp_path, {"a.cu": module_with(source)}), lazy=True)


def test_a_graphs_node_is_a_first_use(uses):
    node = "void add() { cudaKernelNodeParams node = {(void *)scale<9>}; cudaGraphAddKernelNode(0, 0, 0, 0, &node); }"
    kernels = SCALING.replace("*= Factor", "-= Factor")  # so that no other test has cached its batch
    (reached,) = uses({"a.cu": module_with(kernels + node, 'm.def("add", add);')}, "module.add()")
    assert reached.call == "node" and reached.kernels() == {"_Z5scaleILi9EEvPf"}


@needs_nvcc
def test_a_file_that_nvcc_has_whole_is_lazy_and_raises_at_the_first_use(uses):
    kernels = SCALING.replace("x[threadIdx.x] *=", 'static_assert(Factor != 40, "forty"); *x *=')
    variable = "__constant__ float bias; void set(float value) { cudaMemcpyToSymbol(bias, &value, sizeof value); }"
    calls = """
import pytest
assert "nvcc has the whole file" in record.files[0].reason
with pytest.raises(RuntimeError, match="(?s)at its first use.*forty"):
    module.f(40, 0)
module.f(3, 0)
"""
    (reached,) = uses({"a.cu": kernels + variable, "b.cpp": module_with("void f(int64_t, int64_t);")}, calls)
    assert reached.kernels() == {"_Z5scaleILi3EEvPf"}


def test_a_record_completes_a_split_file(uses, tmp_path):
    record = tmp_path / "used"
    start = FIRST_USES + "import shutil; shutil.copy(record.path, sys.argv[2] + '.so')\n"
    source = module_with(SCALING.replace("48", "45"))
    uses({"a.cu": source}, "module.f(4, 0); module.f(44, 0)", start, KJIT_RECORD=str(record))
    record.write_text(record.read_text().replace("<44>", "<43>"))
    command = ["kjit", "complete", tmp_path / "a.cu.so", "--only", record]
    said = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2)]
    assert said == ["1 lazy file, 1 compile\n", "1 lazy file, 0 compiles\n"]


@needs_nvcc
def test_halves_that_differ_in_a_layout_go_to_nvcc(tmp_path):
    source = """
    struct Pair { int first;
    #ifdef __CUDA_ARCH__
        int between;
    #endif
        int second; };
    template <int N> __global__ void k(Pair pair, int *x) { *x = pair.second; }
    void f() { k<1><<<1, 1>>>({}, nullptr); k<2><<<1, 1>>>({}, nullptr); }"""
    (file,) = build(unique("lazy"), write(tmp_path, {"a.cu": source}), lazy=True).files
    assert file.route == "exact" and "lay out" in file.reason


def test_the_argument_overrules_the_variable_and_a_library_holds_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_LAZY", "1")
    monkeypatch.setenv("SOME_TOKEN", "not for the library")
    monkeypatch.syspath_prepend("/not for the library")
    for variable in ("PATH", "LD_LIBRARY_PATH", "CPATH"):
        monkeypatch.setenv(variable, "/not for the library", prepend=os.pathsep)
    name, sources = unique("lazy"), write(tmp_path, {"a.cu": module_with(SCALING)})
    record = build(name, sources)
    assert record.files[0].lazy and b"not for the library" not in Path(record.path).read_bytes()
    assert not build(name, sources, lazy=False).files[0].lazy


@pytest.mark.gpu
def test_first_uses_give_the_right_values(tmp_path):
    source = module_with(SCALING.replace("*= Factor", "*= 2 * Factor"))
    module = load(unique("lazy"), write(tmp_path, {"a.cu": source}), lazy=True)
    assert last_build().files[0].lazy
    x = torch.ones(4, device="cuda")
    module.f(7, x.data_ptr())
    wait_for_background()
    module.f(30, x.data_ptr())
    assert x.tolist() == [14 * 60] * 4
