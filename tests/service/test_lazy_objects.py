"""Lazy objects from `kjit nvcc`. A stand-in for the CUDA runtime shows which module each call reaches."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from launcher_support import NVCC, Launch, needs_nvcc, plain
from recording import Reached, run_recorded
from service_support import report, run, write
from support import BUILD, ROOT

pytestmark = needs_nvcc

KERNELS = """#include <cstdio>
__device__ int total;
inline __device__ int &counter() { static int count; return count; }
__device__ __noinline__ int twice(int n) { return 2 * n; }
template <int N> __global__ void scale(int *x) { static_assert(N != 13, "unlucky"); *x = twice(*x) * N; }
template <int N> __global__ void add_to_total(int *x) { total += N * *x; }
template <int N> __global__ void count(int *x) { *x = counter()++; }
__global__ void say(int *x) { printf("%d\\n", *x); }
namespace { template <class F> __global__ void apply(F f) { f(); } }
const void *address_of_scale() { return (const void *)scale<3>; }
int use(char what, int *x) {
    int five = 5;
    if (what == '1') scale<1><<<1, 1>>>(x);
    if (what == '2') scale<2><<<1, 1>>>(x);
    if (what == 'a') add_to_total<1><<<1, 1>>>(x);
    if (what == 'c') count<1><<<1, 1>>>(x);
    if (what == 's') say<<<1, 1>>>(x);
    if (what == 'l') apply<<<1, 1>>>([=] __device__ { *x += five; });
    if (what == 'v') return cudaMemcpyToSymbol(total, &five, sizeof five);
    if (what == 't') return cudaMemcpyFromSymbol(x, total, sizeof *x, 0, cudaMemcpyDeviceToDevice);
    return 0;
}
"""
UNLUCKY = "int unlucky() { return cudaLaunchKernel((const void *)scale<13>, 1, 1, nullptr); }\n"
MAIN = """#include <cuda_runtime.h>
#include <stdio.h>
const void *address_of_scale();
int use(char what, int *x);
[[gnu::weak]] int unlucky();
int main(int, char **words) {
    int *x = nullptr, value = 1, error = 0;
    void *arguments[] = {&x};
    bool has_gpu = words[2];
    if (has_gpu) cudaMalloc(&x, sizeof *x), cudaMemcpy(x, &value, sizeof value, cudaMemcpyDefault);
    for (const char *what = words[1]; *what; what++) {
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t ready;
        cudaGraphNode_t node;
        cudaKernelNodeParams settings = {(void *)address_of_scale(), 1, 1, 0, arguments};
        cudaGraphNodeParams any = {cudaGraphNodeTypeKernel};
        any.kernel.func = settings.func;
        if (has_gpu) cudaGraphCreate(&graph, 0);
        if (*what == 'g') error |= cudaGraphAddKernelNode(&node, graph, nullptr, 0, &settings);
        if (*what == 'g' && has_gpu) cudaGraphInstantiate(&ready, graph), cudaGraphLaunch(ready, 0);
        if (*what == 'n') error |= cudaGraphNodeSetParams(nullptr, &any);
        error |= *what == 'u' ? unlucky() : use(*what, x);
    }
    if (has_gpu) error |= cudaMemcpy(&value, x, sizeof value, cudaMemcpyDefault) | cudaGetLastError();
    printf("value %d, error %d\\n", value, error);
}
"""
FLAGS = ["--extended-lambda", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
SCALE_1, SCALE_2, SCALE_3 = (f"_Z5scaleILi{n}EEvPi" for n in (1, 2, 3))


def toolkit():
    return Path(re.search(r"TOP=(.*)", plain(".", NVCC, "--dryrun", "-c", "a.cu")[2])[1]).resolve()


def build(folder, text, main, name="k.cu"):
    """The program is linked with no help from kjit or nvcc."""
    write(folder / name, text)
    launch = Launch(folder, NVCC, *FLAGS, "-c", name, "-o", "k.o", KJIT_LAZY="1")
    assert launch.said == (0, "", "")
    libraries = next(toolkit().glob("**/libcudart.so*")).parent
    library = min(libraries.glob("libcudart.so*"))
    subprocess.run(["c++", main, "k.o", library, f"-Wl,-rpath,{libraries}", "-o", "program"], cwd=folder, check=True)
    return launch


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    source = write(tmp_path_factory.mktemp("main") / "main.cpp", MAIN)
    subprocess.run([NVCC, "-c", source, "-o", source.with_suffix(".o")], check=True)
    return source.with_suffix(".o")


@pytest.fixture(scope="module")
def built(tmp_path_factory, main):
    folder = tmp_path_factory.mktemp("lazy")
    launch = build(folder, KERNELS, main)
    assert launch.stages == ["cudafe++", "cicc"]
    (folder / "k.cu").rename(folder / "moved.cu")
    return folder


@pytest.fixture
def uses(built, runtime, tmp_path):
    def use(what, program=built / "program", **environment):
        done, calls = run_recorded(runtime, tmp_path, [program, what], **{"GPUS": "90", **environment})
        assert done.returncode == 0 and done.stdout.endswith("error 0\n"), done.stderr
        return calls

    return use


def compiles():
    return report("cache", "stats")["compiles"]


def test_a_first_use_gives_nvccs_instructions_for_that_instance_alone(uses, built, tmp_path):
    shutil.copy(built / "moved.cu", tmp_path / "k.cu")
    subprocess.run([NVCC, "--extended-lambda", "-arch=sm_90", "-cubin", "k.cu"], cwd=tmp_path, check=True)
    one, two, again, said, applied = uses("121sl")
    assert again == one and one.registrations == "1" and b"sm_80" not in one.module.read_bytes()
    for call in (one, two, said, applied):
        assert {name for name in call.kernels() if "twice" not in name} == {call.kernel}
        assert b"total" not in call.module.read_bytes()
    for call in (one, two):
        assert call.instructions() == Reached("", call.kernel, tmp_path / "k.cubin", "").instructions() != ""


def test_graph_nodes_and_calls_from_other_objects_are_first_uses(uses):
    assert [(call.call, call.kernel) for what in "gn" for call in uses(what)] == [("node", SCALE_3)] * 2


def test_only_what_shares_a_variable_comes_from_the_whole_file(uses, fresh_cache):
    alone, variable, adding, counting = uses("1vac")
    assert "total" not in alone.module.read_bytes().decode("latin-1")
    assert variable.module == adding.module == counting.module != alone.module


def test_the_module_suits_each_gpu_or_says_that_none_can(uses, built, runtime, tmp_path):
    (older,), (both,) = uses("1", GPUS="86"), uses("1", GPUS="86 90 86")
    assert b"sm_80" in older.module.read_bytes() and b"sm_90" not in older.module.read_bytes()
    assert b"sm_80" in both.module.read_bytes() and b"sm_90" in both.module.read_bytes()
    done, calls = run_recorded(runtime, tmp_path, [built / "program", "g"], GPUS="75")
    assert not calls and "can't run on sm_75" in done.stderr and done.stdout == "value 1, error 98\n"


def test_a_record_completes_another_cache(uses, built, fresh_cache, tmp_path):
    record = tmp_path / "used"
    uses("12", KJIT_RECORD=str(record), KJIT_CACHE_DIR=str(fresh_cache))
    assert [json.loads(line)["symbol"] for line in record.read_text().splitlines()] == [SCALE_1, SCALE_2]
    run("cache", "clear")
    assert report("complete", built / "program", "--only", record) == {"files": 1, "compiles": 1}
    before = compiles()
    uses("21")
    assert compiles() == before
    assert report("complete", built / "k.o", "-t", "sm_90") == {"files": 1, "compiles": 1}
    assert len({call.module for call in uses("gls")}) == 1 and compiles() == before + 1
    for line in ("?", json.dumps({"file": "k.cu", "symbol": SCALE_1, "gpus": ["9"]})):
        assert "used:1: this is no line" in run("complete", built / "k.o", "--only", write(record, line)).stderr


def test_an_edit_recompiles_only_its_kernel_and_the_used_instances_at_once(uses, main, runtime, tmp_path):
    build(tmp_path, KERNELS + UNLUCKY, main, "edited.cu")
    uses("12s", tmp_path / "program")
    before = compiles()
    launch = build(tmp_path, KERNELS.replace("* N;", "* N +\n 1;") + UNLUCKY, main, "edited.cu")
    assert launch.stages == ["cicc"] and launch.log.count("made kernels") == 2 and " -c " not in launch.log
    assert compiles() == before + 2
    uses("s21", tmp_path / "program")
    assert compiles() == before + 2

    done, calls = run_recorded(runtime, tmp_path, [tmp_path / "program", "u1"], GPUS="90")
    assert re.search(r"(?s)first use.*scale<13>.*edited.cu\(5\).*unlucky", done.stderr)
    assert [call.kernel for call in calls] == [SCALE_1] and done.stdout.endswith("error 98\n")


@pytest.mark.unsanitized
def test_files_share_their_includes_and_still_know_their_names(main, runtime, fresh_cache, tmp_path):
    write(tmp_path / "shared.h", "__device__ inline const char *file(const char *n = __builtin_FILE()) { return n; }\n")
    text = '#include "shared.h"\n__global__ void k(const char **name) { *name = file(); }\n'
    text += "const void *address_of_scale() { return (const void *)k; }\nint use(char, int *) { return 0; }\n"
    build(tmp_path, text, main, "first.cu")
    assert "made a snapshot" not in build(tmp_path, text, main, "second.cu").log
    (call,) = run_recorded(runtime, tmp_path, [tmp_path / "program", "g"])[1]
    assert b"second.cu\0" in call.module.read_bytes()


SPELLINGS = """\ufeff// ядро\r
#define BOTH(name) __global__ void name##_a(int *x) { *x = 1; } __global__ void name##_b(int *x) { *x = 2; }
BOTH(macro)
extern "C" { __global__ void __launch_bounds__(64) in_c(int *x) { *x = sizeof R"(}
# 1 "not a marker")" + '}'; } }
template <class T> __global__ void k(T *x) { extern __shared__ int tile[]; __shared__ T own[4];
    own[*x] = tile[1]; *x = own[1]; }
template <> __global__ void k<char>(char *x) { if (*x) return; *x = 4; }
template __global__ void k<long>(long *);
template <bool B> struct If { using type = void; constexpr operator bool() const { return B; } };
template <class... T> __global__ typename If<If<true>{}>::type many(T... all) { __nanosleep(sizeof...(all)); }
namespace a { inline namespace b { static __global__ void inner(const __grid_constant__ int n) { __nanosleep(n); } } }
const void *kernels[] = {(void *)macro_a, (void *)macro_b, (void *)in_c, (void *)k<int>, (void *)k<char>,
                         (void *)k<long>, (void *)many<int, float>, (void *)a::inner};
int main() { for (const void *kernel : kernels) cudaFuncSetAttribute(kernel, cudaFuncAttributeMax, 0); }
"""


@pytest.mark.parametrize(
    "flags", [["-std=c++14", "-lineinfo"], ["-std=c++20", "-Werror=all-warnings"]], ids=["14", "20"]
)
def test_each_way_to_write_a_kernel_gives_nvccs_instructions(runtime, tmp_path, flags):
    write(tmp_path / "я дро.cu", SPELLINGS)
    command = [NVCC, "-arch=sm_90", *flags, "я дро.cu"]
    assert plain(tmp_path, *command, "-cubin", "-o", "k.cubin")[0] == 0
    launch = Launch(tmp_path, *command, "-cudart=shared", f"-Xlinker=-rpath={toolkit()}/lib64", KJIT_LAZY="1")
    assert launch.said == (0, "", "")
    done, calls = run_recorded(runtime, tmp_path, [tmp_path / "a.out"], GPUS="90")
    assert len(calls) == 8, done.stderr
    for call in calls:
        assert call.kernels() == {call.kernel}
        assert call.instructions() == call._replace(module=tmp_path / "k.cubin").instructions() != ""


def changed(program, old, new, place):
    """A copy with another string of the same length."""
    place.write_bytes(program.read_bytes().replace(old.encode(), new.encode()))
    place.chmod(0o755)
    return place


def test_without_its_kjit_it_takes_another_or_says_what_to_install(uses, built, runtime, tmp_path):
    program = changed(built / "program", "/bin/kjit\0", "/bin/gone\0", tmp_path / "program")
    assert uses("1", program, PATH=str(BUILD / "bin"))
    done, calls = run_recorded(runtime, tmp_path, [program, "g"], PATH="/nowhere")
    assert not calls and "pip install kjit" in done.stderr and done.stdout == "value 1, error 98\n"


def test_a_damaged_recipe_is_refused(built, runtime, tmp_path):
    program = changed(built / "program", '"stages 1"', '"stages 2"', tmp_path / "program")
    done, calls = run_recorded(runtime, tmp_path, [program, "1"])
    assert not calls and "damaged" in done.stderr


@pytest.mark.unsanitized
def test_a_toolkit_that_has_moved_is_found_or_asked_for(uses, main, runtime, fresh_cache, tmp_path):
    copy = tmp_path / "cuda"
    shutil.copytree(toolkit() / "bin", copy / "bin")
    for part in set(toolkit().iterdir()) - {toolkit() / "bin"}:
        (copy / part.name).symlink_to(part)
    with open(copy / "bin/ptxas", "ab") as ptxas:
        ptxas.write(b"unlike the machine's own")
    write(tmp_path / "k.cu", "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n")
    command = [copy / "bin/nvcc", "-arch=sm_90", "-cudart=shared", "k.cu", f"-Xlinker=-rpath={toolkit()}/lib64"]
    assert Launch(tmp_path, *command, KJIT_LAZY="1").said[0] == 0
    copy.rename(tmp_path / "moved")
    done, calls = run_recorded(runtime, tmp_path, [tmp_path / "a.out"])
    assert not calls and re.search(r"CUDA \d+\.\d+.*install that", done.stderr)
    assert run_recorded(runtime, tmp_path, [tmp_path / "a.out"], CUDA_HOME=str(tmp_path / "moved"))[1]


@pytest.mark.parametrize(
    ("text", "flag"),
    [("__managed__ int m;", "-O1"), ("", "-G"), ("", "-rdc=true"), ("int f() { return missing; }", "-O1")],
    ids=["managed", "debugging", "relocatable", "mistake"],
)
@pytest.mark.unsanitized
def test_what_cannot_be_lazy_is_nvccs_own(tmp_path, text, flag):
    write(tmp_path / "k.cu", text + "\n__global__ void k() {}\n")
    launch = Launch(tmp_path, NVCC, flag, "-c", "k.cu", KJIT_LAZY="1")
    if "missing" in text:
        assert launch.said == plain(tmp_path, NVCC, flag, "-c", "k.cu")
    else:
        assert launch.said[0] == 0 and b"kjit recipe" not in (tmp_path / "k.o").read_bytes()


def test_every_call_of_this_toolkit_that_takes_a_kernel_or_a_variable_has_its_hook():
    header = re.sub(r"(?s)/\*.*?\*/", "", next(toolkit().glob("**/cuda_runtime_api.h")).read_text())
    held = r"void ?\* ?(func|entryFuncAddr|symbol|symbolPtr)\b|cudaKernel_t \w|cuda(KernelNode|GraphNode|Launch)Params"
    hooks = re.findall(r"X\((cuda\w+)[#\w]*, (?:.* \? )?(\d)", (ROOT / "kernels/include/lazy/interface.h").read_text())
    wanted = {
        (name, str(place))
        for name, parameters in re.findall(r"CUDARTAPI (\w+)\(([^;{]*)\);", header)
        for place, parameter in enumerate(parameters.split(","))
        if re.search(held, parameter) and "NodeGetParams" not in name and "_pt" not in name
    }
    assert len(wanted) > 30 and not wanted.difference(hooks, {("cudaGraphAddNode", "4")})


@pytest.mark.gpu
@pytest.mark.parametrize("cudart", ["shared", "static"])
def test_first_uses_give_the_values_of_nvccs_build(tmp_path, cudart):
    write(tmp_path / "k.cu", KERNELS)
    write(tmp_path / "main.cu", MAIN)
    command = [NVCC, "--extended-lambda", "-arch=native", f"-cudart={cudart}", "k.cu", "main.cu", "-o", "program"]
    command += [f"-Xlinker=-rpath={toolkit()}/lib64"]
    assert Launch(tmp_path, *command, KJIT_LAZY="1").said[0] == 0
    assert report("complete", tmp_path / "program", "--only", write(tmp_path / "none", ""))["files"] == 2
    assert plain(tmp_path, "./program", "2lgs", "gpu")[:2] == (0, "54\nvalue 54, error 0\n")
    assert plain(tmp_path, "./program", "2vat1", "gpu")[:2] == (0, "value 18, error 0\n")
