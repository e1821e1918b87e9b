"""Files that begin with the same includes share the work of reading them, and still get nvcc's very output."""

import re
import time

import psutil
import pytest

from launcher_support import NVCC, Launch, needs_nvcc, plain, section
from service_support import has_ended, report, wait_until, write

pytestmark = needs_nvcc

SHARED = """namespace { __device__ int count; }
template <class T> __global__ void shared(T *out) { *out = count++; }
inline int careless() { int unused; return 0; }
"""
SOURCE = """#include <shared.h>
static int idle() { return 0; }
__global__ void own(const char **out) { *out = NAME; }
void run() { shared<<<1, 1>>>((int *)nullptr); }
"""


def check_against_nvcc(top, source, text, *flags):
    """Returns the log. Symbols show the names that nvcc makes from the source's path."""
    folder = write(top / source, text).parent
    command = [NVCC, f"-I{top}", *flags, "-c", top / source, "-o", "k.o"]

    def result(said):
        if said[0]:
            return said
        symbols = re.sub(r"tmpxft_[0-9a-f]+_[0-9a-f]+[-_]\d+_", "", plain(folder, "nm", "k.o")[1])
        code = [section(folder, "k.o", name) for name in (".text", ".nv_fatbin", "__nv_module_id")]
        return said, sorted(symbols.splitlines()), code

    launch = Launch(folder, *command)
    assert result(launch.said) == result(plain(folder, *command))
    return launch.log


def snapshots():
    return [child for child in psutil.Process(report("daemon", "status")["pid"]).children() if child.name() != "kjitd"]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("more", "name", "is_shared"),
    [
        ("", "__FILE__", True),
        ("int early() { return 1; }\n", "__FILE__", True),
        ("", "__builtin_FILE()", False),
    ],
    ids=["declarations", "a definition", "__builtin_FILE"],
)
def test_another_source_goes_on_from_the_includes(tmp_path, fresh_cache, more, name, is_shared):
    write(tmp_path / "shared.h", more + SHARED)
    first = write(tmp_path / "one/first.cu", SOURCE.replace("NAME", name))
    assert Launch(first.parent, NVCC, f"-I{tmp_path}", "-lineinfo", "-c", first).said[0] == 0
    log = check_against_nvcc(tmp_path, "one/the second.cu", SOURCE.replace("NAME", f"1 + {name}"), "-lineinfo")
    for program in ("cudafe++", "cicc"):
        assert f"found a snapshot of {program}" in log or not is_shared
        assert (f"made a snapshot of {program}" not in log) == is_shared


def test_errors_and_a_lost_snapshot(tmp_path, fresh_cache):
    write(tmp_path / "shared.h", SHARED)
    assert "made a snapshot" in check_against_nvcc(tmp_path, "one/k.cu", SOURCE.replace("NAME", "missing"))
    for process in snapshots():
        process.kill()
    check_against_nvcc(tmp_path, "two/k.cu", SOURCE.replace("NAME", "__FILE__"))
    assert Launch(tmp_path, NVCC, "-I.", "-DNAME=0", "-ptx", "two/k.cu").said[0] == 0
    kept = snapshots()
    assert kept and report("daemon", "stop") is not None
    wait_until(lambda: all(has_ended(process.pid) for process in kept))


@pytest.mark.unsanitized
def test_flags_under_which_a_snapshot_differs_get_none(tmp_path):
    """Debugging information spells the source's name in numbers."""
    write(tmp_path / "k.cu", "__global__ void k() {}\n")
    command = [NVCC, "-G", "-ptx", "k.cu", "-o"]
    assert Launch(tmp_path, *command, "ours.ptx").said == plain(tmp_path, *command, "nvcc.ptx")
    assert (tmp_path / "ours.ptx").read_text() == (tmp_path / "nvcc.ptx").read_text()


@pytest.mark.unsanitized
def test_includes_that_come_again_are_precompiled(tmp_path, fresh_cache):
    write(tmp_path / "shared.h", "template <class T> T twice(T value) { return value + value; }\n")
    text = "#include <shared.h>\n__global__ void k() {}\nint run(int x) { k<<<1, 1>>>(); return twice(x) + MORE; }\n"
    for number in (1, 2):
        source = write(tmp_path / f"{number}/k.cu", text.replace("MORE", str(number)))
        assert Launch(source.parent, NVCC, f"-I{tmp_path}", "-O2", "-c", source).said == (0, "", "")
    wait_until(lambda: time.sleep(0.5) or "headers" in [each["kind"] for each in report("cache", "ls")["entries"]], 120)
    for more, runs in (("3", 1), ("(x << 99)", 2)):  # g++ warns of the shift, so it runs again without the header
        log = check_against_nvcc(tmp_path, "3/k.cu", text.replace("MORE", more), "-O2")
        assert "prefix.h" in log and log.count(" -c -x c++ ") == runs
    write(tmp_path / "crt/host_runtime.h", "#error this one comes first\n")
    assert "this one comes first" in Launch(tmp_path, NVCC, f"-I{tmp_path}", "-O2", "-c", tmp_path / "2/k.cu").said[2]
