"""After an edit, `kjit nvcc` runs only the stages that it bears on, and still gives nvcc's object and messages."""

import pytest

from launcher_support import NVCC, Launch, needs_nvcc, plain, section
from service_support import write

pytestmark = needs_nvcc

SOURCE = """constexpr int line(int n = __builtin_LINE()) { return n; }
int before() { return 1; }
const int LINE = line();
__device__ int helper();
int helper() { return 3; }
constexpr int limit() { return 4; }
template <int N> __global__ void k(int *x) { *x = N + helper() + limit(); }
__global__ void other(int *x) { *x = 6 + LINE; }
int run(int *x) {
    k<1><<<1, 1>>>(x);
    return 7;
}
int after() { return line(); }
"""
COMMAND = [NVCC, "-arch=sm_90", "-diag-suppress=20037", "-c", "k.cu"]


def built(folder):
    return [section(folder, "k.o", part) for part in (".nv_fatbin", ".text", ".rodata")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("edits")


@pytest.mark.parametrize(
    ("old", "new", "runs_host", "runs_device"),
    [
        ("*x = N +", "int unused; *x = 2 * N +", False, True),
        ("return 7;", "\nreturn 8;", True, False),
        ("return 1;", "\nreturn 1;", True, True),
        pytest.param("k<1>", "k<2>", True, True, marks=pytest.mark.unsanitized),
        pytest.param("return 3;", "return 5;", True, True, marks=pytest.mark.unsanitized),
        pytest.param("return 4;", "return 5;", True, True, marks=pytest.mark.unsanitized),
    ],
    ids=[
        "kernel",
        "host",
        "a line that a kernel knows",
        "another instance",
        "declared __device__ earlier",
        "constexpr",
    ],
)
def test_an_edit_runs_what_it_must(folder, old, new, runs_host, runs_device):
    command = [*COMMAND, "--expt-relaxed-constexpr"]
    write(folder / "k.cu", SOURCE)
    assert Launch(folder, *command).said == (0, "", "")
    write(folder / "k.cu", SOURCE.replace(old, new))
    expected = plain(folder, *command), built(folder)
    launch = Launch(folder, *command)
    assert (launch.said, built(folder)) == expected
    assert ("cudafe++" in launch.stages, "made object" in launch.log) == (runs_host, runs_host)
    assert ("is as it was" in launch.log) != runs_device


@pytest.mark.parametrize("place", ["*x = 6", "return 7;"], ids=["kernel", "host"])
def test_a_warning_moves_with_an_edit_of_a_kernel_that_spares_the_host_compiler(tmp_path, place):
    source = "__global__ void k(int *x) { EDIT *x = 6; }\nint run(int *x) { k<<<1, 1>>>(x); return 7; }\n"
    source = source.replace(place, f"int unused; {place}")
    write(tmp_path / "k.cu", source.replace("EDIT", ""))
    first = Launch(tmp_path, *COMMAND)
    write(tmp_path / "k.cu", source.replace("EDIT", "x++;\n"))
    expected = plain(tmp_path, *COMMAND), built(tmp_path)
    launch = Launch(tmp_path, *COMMAND)
    assert (launch.said, built(tmp_path)) == expected
    assert "unused" in launch.said[2] and launch.said != first.said
    assert "made object" in first.log and "made object" not in launch.log


def test_a_mistake_in_a_kernel_is_worded_as_nvcc_does(folder):
    write(folder / "k.cu", SOURCE)
    command = [*COMMAND, "--expt-relaxed-constexpr"]
    Launch(folder, *command)
    write(folder / "k.cu", SOURCE.replace("*x = 6", "*x = missing"))
    assert Launch(folder, *command).said == plain(folder, *command)


@pytest.mark.unsanitized
@pytest.mark.parametrize("directive", ['R"(.include "part.s")"', r'".INCLUDE\t\"part.s\""'], ids=["raw", "escaped"])
def test_an_edit_of_what_the_assembler_includes_is_an_edit_of_host_code(tmp_path, directive):
    write(tmp_path / "k.cu", f"asm({directive});\n__global__ void k() {{}}\n")
    for word in ("first", "second"):
        write(tmp_path / "part.s", f'.pushsection .rodata\n.asciz "the {word} part"\n.popsection\n')
        assert Launch(tmp_path, *COMMAND).said == (0, "", "")
        assert f"the {word} part".encode() in (tmp_path / "k.o").read_bytes()


@pytest.mark.unsanitized
def test_ptxas_has_threads_for_a_large_file_and_gives_the_same_instructions(tmp_path):
    padding = f'asm volatile("/* {"x" * 300_000} */");'
    source = f"template <int N> __global__ void k(float *x) {{ {padding} *x = sinf(*x) / N; }}\n"
    write(tmp_path / "k.cu", source + "".join(f"template __global__ void k<{n}>(float *);\n" for n in range(1, 5)))
    command = [NVCC, "-arch=sm_90", "-cubin", "k.cu"]

    def kernels():
        return [plain(tmp_path, "readelf", "-x", f".text._Z1kILi{n}EEvPf", "k.cubin")[1] for n in range(1, 5)]

    expected = plain(tmp_path, *command), kernels()
    launch = Launch(tmp_path, *command)
    assert "--split-compile" in launch.log and len(set(expected[1])) == 4
    assert (launch.said, kernels()) == expected
