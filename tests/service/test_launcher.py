"""kjit nvcc and kjit c++ give the real compiler's files, messages and status."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleet_support import fleet, on, servers  # noqa: F401
from launcher_support import NVCC, Launch, needs_nvcc, plain, section, take
from service_support import finish, report, run, script, start, wait_until, write

needs_clang = pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")

KERNEL = """#ifdef __CUDA_ARCH__
#include "device only.h"
#endif
#include <value.h>
__global__ void k(int *out) { int unused; *out = VALUE; }
namespace { __global__ void hidden() {} }
void run() { hidden<<<1, 1>>>(); }
int value() { return VALUE; }
"""
MAIN = '#include <cstdio>\nint value();\nint main() { printf("%d", value()); }\n'
FUNCTION = "#include <value.h>\nint value() { int unused; return VALUE; }\n"


def project(folder, value=7):
    files = {"k.cu": KERNEL, "device only.h": "", "f.cpp": FUNCTION, "main.cpp": MAIN}
    for name, text in {**files, "include/value.h": f"#define VALUE {value} // {folder.name}\n"}.items():
        write(folder / name, text)
    (folder / "early").mkdir()
    return folder


def value_of(folder, name):
    write(folder / "value.c", "int _Z5valuev(void);\nint main(void) { return _Z5valuev(); }\n")
    subprocess.run(["cc", "value.c", name, "-o", "value"], cwd=folder, check=True)
    return subprocess.run([folder / "value"]).returncode


@pytest.mark.parametrize("compiler", ["c++", pytest.param("clang++", marks=needs_clang)])
@pytest.mark.parametrize("depfile", [["-MD"], ["-MMD", "-MP", "-MF", "f o.d", "-MQ", "a $b"]], ids=["MD", "MMD"])
def test_a_host_compile_is_the_compilers_own(tmp_path, compiler, depfile):
    command = [compiler, "-Wall", "-Iinclude", "-c", "f.cpp", "-o", "f o.o", *depfile]
    expected = plain(project(tmp_path), *command), take(tmp_path, "f o.o", "f o.d")
    assert "unused" in expected[0][2]
    for is_again in (False, True):
        launch = Launch(tmp_path, *command)
        assert (launch.said, take(tmp_path, "f o.o", "f o.d"), launch.was_hit) == (*expected, is_again)


@needs_nvcc
def test_an_object_has_nvccs_code_messages_and_depfile(tmp_path):
    write(project(tmp_path) / "flags.rsp", f'-I"{tmp_path}/include"\n-gencode arch=compute_80,code=sm_80')
    command = [NVCC, "--options-file", "flags.rsp", "-gencode=arch=compute_90,code=[sm_90,compute_90]", "-x", "cu"]
    command += ["-forward-unknown-to-host-compiler", "-fPIC", "-MD", "-MP", "-MT", "a b", "-MF", "k.d", "-c", "k.cu"]

    def files():
        return (
            section(tmp_path, "k.o", ".nv_fatbin"),
            section(tmp_path, "k.o", ".text"),
            take(tmp_path, "k.o", "k.d")[1],
        )

    expected = plain(tmp_path, *command), files()
    assert "unused" in expected[0][2]
    for is_again in (False, True):
        launch = Launch(tmp_path, *command, "--threads", "2")
        assert (launch.said, files(), launch.was_hit) == (*expected, is_again)

    write(tmp_path / "k.cu", KERNEL + "// a comment\n")
    launch = Launch(tmp_path, *command)
    assert (launch.said, files(), launch.was_hit, launch.stages) == (*expected, False, [])
    write(tmp_path / "device only.h", "#error only the device's passes read this\n")
    assert Launch(tmp_path, *command).said == plain(tmp_path, *command)
    assert not (tmp_path / "k.o").exists()


@needs_nvcc
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("flags", "body"), [("-t0 -c", "missing"), ("--threads=1 -c", "missing"), ("--threads 2", "unlinked()")]
)
def test_a_failure_has_nvccs_status_with_threads_too(tmp_path, flags, body):
    write(tmp_path / "k.cu", f"void unlinked();\nint main() {{ {body}; }}\n")
    command = [NVCC, *flags.split(), "k.cu"]
    status, launch = plain(tmp_path, *command)[0], Launch(tmp_path, *command)
    assert status != 0 and (launch.said[0], launch.was_left) == (status, False)


@needs_nvcc
def test_device_outputs_are_nvccs(tmp_path):
    project(tmp_path)
    for mode, more in {"ptx": ["-MMD"], "cubin": [], "fatbin": []}.items():
        command = [NVCC, f"-{mode}", "-arch=sm_90", "-isystem", "include", "k.cu", *more]
        names = [f"k.{mode}", *["k.d"] * len(more)]
        launch = Launch(tmp_path, *command)
        assert (launch.said, take(tmp_path, *names)) == (plain(tmp_path, *command), take(tmp_path, *names))
        assert not launch.was_left
    launch = Launch(tmp_path, NVCC, "-cubin", "-arch=sm_90", "-isystem", "include", "k.cu", "-Xptxas", "-v")
    assert "Used" in launch.said[2] and launch.stages == ["ptxas"]


@needs_nvcc
@pytest.mark.parametrize("body", ["missing();", 'asm("nonsense;");'], ids=["cicc", "ptxas"])
def test_a_stage_fails_as_under_nvcc(tmp_path, body):
    write(tmp_path / "k.cu", f"__global__ void k() {{ {body} }}\n")
    launch, expected = Launch(tmp_path, NVCC, "-cubin", "k.cu"), plain(tmp_path, NVCC, "-cubin", "k.cu")
    said, expected = ([re.sub(r"/\S*\.ptx", "", str(part)) for part in each] for each in (launch.said, expected))
    assert said == expected and launch.said[0] and not launch.was_left


@needs_nvcc
def test_sources_are_built_straight_to_a_program(tmp_path):
    write(project(tmp_path) / "callee.cu", "__device__ int callee() { return 1; }\n")
    write(tmp_path / "k.cu", "__device__ int callee();\n" + KERNEL.replace("*out = VALUE", "*out = callee()"))
    assert Launch(tmp_path, NVCC, "-dc", "callee.cu").said == (0, "", "")
    for is_again in (False, True):
        launch = Launch(
            tmp_path, NVCC, "-rdc=true", "-Iinclude", "k.cu", "callee.o", "main.cpp", "-lm", "-o", "program"
        )
        assert (launch.said[0], launch.was_hit, launch.was_left) == (0, is_again, False)
        assert plain(tmp_path, "./program") == (0, "7", "")
        take(tmp_path, "program")


def test_a_failure_is_the_compilers_own(tmp_path):
    write(project(tmp_path) / "bad.cpp", "int f() { return missing; }\n")
    for words in (["-c", "bad.cpp"], ["-c", "absent.cpp"], ["bad.cpp", "f.cpp"], ["-c", "main.cpp", "-o", "no/such.o"]):
        expected = plain(tmp_path, "c++", *words)
        assert expected[0] and re.sub(r"/tmp/cc\w+", "", expected[2]) == re.sub(
            r"/tmp/cc\w+", "", Launch(tmp_path, "c++", *words).said[2]
        )
    status, _, errors = Launch(tmp_path, "c++", "main.cpp").said
    assert status == 1 and "value()" in errors
    assert Launch(tmp_path, "/no/such/nvcc", "-c", "k.cu").said[0] == 127


@pytest.mark.parametrize(
    ("flags", "other_file"),
    [
        (["-c", "-g", "-gsplit-dwarf"], "f.dwo"),
        (["-c", "--coverage"], "f.gcno"),
        (["-c", "-Wp,-MD,other.d"], "other.d"),
        (["-c", "main.cpp"], "main.o"),
        (["-S"], "f.s"),
    ],
)
def test_what_kjit_does_not_follow_is_left_to_the_compiler(tmp_path, flags, other_file):
    launch = Launch(project(tmp_path), "c++", "-Iinclude", "f.cpp", *flags)
    assert launch.said == (0, "", "") and launch.was_left and (tmp_path / other_file).exists()


def test_queries_and_streams(tmp_path):
    (project(tmp_path) / "link.o").symlink_to("/dev/null")
    for words in (["--version"], ["-E", "-Iinclude", "f.cpp"], ["-c", "main.cpp", "-o", "link.o"]):
        assert Launch(tmp_path, "c++", *words).said == plain(tmp_path, "c++", *words)
    assert (tmp_path / "link.o").is_symlink()


def test_a_hit_is_never_stale(tmp_path):
    write(project(tmp_path) / "flags", "-Iearly -Iinclude")

    def value(**variables):
        assert Launch(tmp_path, "c++", "@flags", "-c", "f.cpp", **variables).said == (0, "", "")
        return value_of(tmp_path, "f.o")

    assert value() == 7
    write(tmp_path / "include/value.h", "#define VALUE 8\n")
    assert value() == 8
    write(tmp_path / "early/value.h", '#if __has_include("more.h")\n#define VALUE 10\n#else\n#define VALUE 9\n#endif\n')
    assert value() == 9
    write(tmp_path / "early/more.h", "")
    assert value() == 10
    write(tmp_path / "flags", "-Iinclude")
    assert value() == 8
    write(tmp_path / "flags", "")
    assert (value(CPATH="early"), value(CPATH="include")) == (10, 8)
    for used, is_kept in (("__TIME__[7]", False), ("__DATE__[5]", False), ("1 /* __DATE__ */", True)):
        write(tmp_path / "f.cpp", f"int value() {{ return {used}; }}\n")
        value()
        assert Launch(tmp_path, "c++", "-c", "f.cpp").was_hit == is_kept


def test_a_library_of_many_folders_is_tracked_by_what_each_file_asks_for(tmp_path):
    """As FlashInfer's copy of CCCL is. Every name in every folder would be 1,600 paths to look at in each hit."""
    for number in range(40):
        write(tmp_path / f"include/library/{number}/{number}.h", f"// {number}\n")
    write(
        tmp_path / "include/library/has.h", "#if 1\n#define HAS(x) __has_include(x)\n#else\n#define HAS(x) 0\n#endif\n"
    )
    write(tmp_path / "include/library/quoted/q.h", '# /* spaced */ include "a.h"\n')
    write(tmp_path / "include/library/computed/c.h", '#define NAME "b.h"\n#include NAME\n')
    write(tmp_path / "include/a.h", "#define A 1\n")
    write(tmp_path / "include/b.h", "#define B 2\n")
    names = ["has.h", "quoted/q.h", "computed/c.h", *(f"{number}/{number}.h" for number in range(40))]
    text = "#if HAS(<more.h>)\n#define C 32\n#else\n#define C 0\n#endif\nint value() { return A + B + C; }\n"
    write(tmp_path / "many.cpp", "".join(f"#include <library/{name}>\n" for name in names) + text)

    def build():
        return Launch(tmp_path, "c++", "-Iinclude", "-c", "many.cpp").was_hit, value_of(tmp_path, "many.o")

    assert [build(), build()] == [(False, 3), (True, 3)]
    [key] = [entry["key"] for entry in report("cache", "ls")["entries"] if entry["name"] == "many.cpp"]
    assert len(report("cache", "show", key)["absent"]) < 200
    changes = {"library/quoted/a.h": "#define A 4\n", "library/computed/b.h": "#define B 8\n", "more.h": ""}
    for (name, text), value in zip(changes.items(), (6, 12, 44), strict=True):
        write(tmp_path / "include" / name, text)
        assert build() == (False, value)


@needs_nvcc
def test_flags_from_a_wrapper_count(tmp_path):
    wrapper = script(tmp_path / "site/nvcc", f'exec {NVCC} $(cat {tmp_path}/site/flags) "$@"')
    write(tmp_path / "k.cu", "__device__ int chosen = VALUE;\n")
    for value in (4711, 4712):
        write(tmp_path / "site/flags", f"-DVALUE={value}")
        assert Launch(tmp_path, wrapper, "-ptx", "k.cu").said[0] == 0
        assert f"= {value};" in (tmp_path / "k.ptx").read_text()


def in_checkout(top, compiler, source, *flags, **variables):
    """As CMake would, with absolute paths from a build folder."""
    (top / "build").mkdir(exist_ok=True)
    command = [compiler, f"-I{top}/include", *flags, "-MD", "-MF", "x.d", "-c", f"{top}/{source}", "-o", "x.o"]
    return Launch(top / "build", *command, **variables), command


@pytest.mark.parametrize(("compiler", "source"), [("c++", "f.cpp"), pytest.param(NVCC, "k.cu", marks=needs_nvcc)])
def test_a_second_checkout_hits_with_its_own_paths(tmp_path, compiler, source):
    first, flags = project(tmp_path / "one"), ["-Wall"] * (compiler == "c++")
    before, _ = in_checkout(first, compiler, source, *flags)
    second = shutil.copytree(first, tmp_path / "two")
    launch, _ = in_checkout(second, compiler, source, *flags)
    assert launch.was_hit and f"{second}/{source}" in launch.said[2]
    assert launch.said[2] == before.said[2].replace(str(first), str(second))
    assert (second / "build/x.d").read_text() == (first / "build/x.d").read_text().replace(str(first), str(second))


def test_a_second_checkout_hits_with_system_headers_behind_a_link(tmp_path):
    """As CMake names CUDA's headers. GCC lists them by their real paths."""
    for value in (7, 8):
        write(tmp_path / f"{value}/system.h", f"#define VALUE {value}\n")
    link = tmp_path / "a-link-with-a-long-name"
    for name, value, was_hit in (("one", 7, False), ("two", 7, True), ("two", 8, False)):
        link.unlink(missing_ok=True)
        link.symlink_to(str(value))
        write(tmp_path / name / "f.cpp", "#include <system.h>\nint value() { return VALUE; }\n")
        launch, _ = in_checkout(tmp_path / name, "c++", "f.cpp", "-isystem", link)
        assert (launch.was_hit, value_of(tmp_path / name, "build/x.o")) == (was_hit, value)


@pytest.mark.parametrize(
    ("text", "flags"),
    [("int value() { return sizeof(__FILE__); }", []), ("int value() { return 1; }", ["-g", "-gz"])],
    ids=["__FILE__", "-g"],
)
def test_an_object_that_depends_on_its_folder_stays_there(tmp_path, text, flags):
    for name in ("one", "longer"):
        write(tmp_path / name / "f.cpp", text)
        launch, command = in_checkout(tmp_path / name, "c++", "f.cpp", *flags)
        [ours] = take(tmp_path / name, "build/x.o")
        assert launch.said == plain(tmp_path / name / "build", *command)
        assert [ours] == take(tmp_path / name, "build/x.o")


@needs_nvcc
@pytest.mark.unsanitized
def test_two_copies_of_a_private_file_link_together(tmp_path):
    for name in ("one", "two"):
        write(tmp_path / name / "k.cu", "namespace { __global__ void k() {} void *kept = (void *)k; }\n")
        assert in_checkout(tmp_path / name, NVCC, "k.cu", "-w")[0].said == (0, "", "")
    assert plain(tmp_path, "ld", "-r", "one/build/x.o", "two/build/x.o") == (0, "", "")


def test_warnings_are_in_the_callers_locale(tmp_path):
    command = ["c++", "-Wall", "-Iinclude", "-c", "f.cpp"]
    project(tmp_path)
    for locale in ("C", "C.UTF-8", "C"):
        assert Launch(tmp_path, *command, LC_ALL=locale).said == plain(tmp_path, *command, LC_ALL=locale)


@on("redis")
def test_a_fleet_shares_objects_without_their_source(fleet):  # noqa: F811
    writer, reader = fleet.writer(), fleet.reader()
    for host in (writer, reader):
        write(host.folder / "f.cpp", "int value() { return 5; } // our secret\n")
        launch, _ = in_checkout(host.folder, "c++", "f.cpp", **host.variables)
        assert launch.was_hit == (host is reader) and value_of(host.folder, "build/x.o") == 5
        host.settle()
    assert not any(b"our secret" in blob.read_bytes() for blob in reader.folder.glob("cache/blobs/*/*"))


CMAKE = """cmake_minimum_required(VERSION 3.18)
project(example CXX)
add_executable(program main.cpp f.cpp)
target_include_directories(program PRIVATE include)
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_as_cmakes_launcher(tmp_path):
    write(project(tmp_path) / "CMakeLists.txt", CMAKE)
    for build, hits in (("one", 0), ("two", 2)):
        log = tmp_path / f"{build}.log"
        assert plain(tmp_path, "cmake", "-B", build, "-DCMAKE_CXX_COMPILER_LAUNCHER=kjit")[0] == 0
        assert plain(tmp_path, "cmake", "--build", build, KJIT_LOG=str(log))[0] == 0
        assert (plain(tmp_path, f"{build}/program")[1], log.read_text().count("found compilation")) == ("7", hits)
    write(tmp_path / "include/value.h", "#define VALUE 8\n")
    plain(tmp_path, "cmake", "--build", "two")
    assert plain(tmp_path, "two/program")[1] == "8"


@needs_nvcc
def test_kjit_run_reaches_compilers_however_they_are_found(tmp_path):
    """With no PYTHONPATH, as under pip's build isolation."""
    commands = """set -e; unset PYTHONPATH; test -f "$CUDA_HOME/include/cuda_runtime.h"; test -x "$CUDA_HOME/bin/ptxas"
        for nvcc in nvcc "$CUDA_HOME/bin/nvcc" "$CUDACXX" "kjit $CUDACXX"; do $nvcc -w -ptx -Iinclude k.cu; done
        nvcc --version; c++ -c main.cpp; c++ -c f.cpp || echo "$CUDACXX" > kept"""
    search = f"{Path(NVCC).parent}:{os.environ['PATH']}"
    done = run(
        "run", "sh", "-c", commands, cwd=project(tmp_path), KJIT_PYTHON=sys.executable, PATH=search, CUDA_HOME=None
    )
    assert (done.returncode, done.stdout) == (0, plain(tmp_path, NVCC, "--version")[1])
    assert re.fullmatch(r"kjit: 6 builds \([34] hits, 1 failed\) .* 0 full, 5 exact", done.stderr.splitlines()[-1])
    assert plain(tmp_path, (tmp_path / "kept").read_text().strip(), "-w", "-ptx", "-Iinclude", "k.cu") == (0, "", "")


def test_many_commands_wait_in_one_queue(tmp_path):
    """Each compile stops at a header that is a pipe, until it is let go."""
    os.mkfifo(tmp_path / "gate.h")
    for number in range(6):
        write(tmp_path / f"{number}.cpp", '#include "gate.h"\n')
    commands = [start("c++", "-c", f"{number}.cpp", cwd=tmp_path, KJIT_JOBS=2) for number in range(6)]
    try:
        wait_until(lambda: report("daemon", "status").get("jobs", 0) >= 2)
        assert {report("daemon", "status")["jobs"] for _ in range(20)} == {2}
    finally:
        gate = os.open(tmp_path / "gate.h", os.O_RDWR)
        write(tmp_path / "open.h", "").rename(tmp_path / "gate.h")
        os.close(gate)
    assert [finish(command).returncode for command in commands] == [0] * 6


@needs_nvcc
def test_the_daemon_looks_past_the_shims(tmp_path):
    ask = "import json; from kjit import _native; print(json.loads(_native.request('{\"op\": \"doctor\"}'))['parts'])"
    options = {"KJIT_PYTHON": sys.executable, "KJIT_PACKAGE_DIRS": None}
    assert run("run", "-c", ask, **options).stdout == plain(tmp_path, sys.executable, "-c", ask)[1] != ""


def test_a_toolkit_is_made_of_nvidias_wheels(tmp_path):
    wheel = tmp_path / "site-packages/nvidia/cu13"
    write(wheel / "include/cuda_runtime.h", "")
    write(wheel / "lib/libcudart.so.13", "the runtime")
    script(wheel / "bin/nvcc", 'echo the wheel; cat "$(dirname "$0")/../lib64/libcudart.so"')  # as nvcc links
    show = '"$CUDA_HOME/bin/nvcc" --version; cat "$CUDA_HOME/lib64/libcudart.so"'
    assert (
        run("run", "sh", "-c", show, KJIT_PYTHON=sys.executable, CUDA_HOME=wheel).stdout
        == "the wheel\n" + "the runtime" * 2
    )


@needs_nvcc
@pytest.mark.unsanitized
def test_kjit_run_builds_and_runs_a_program(tmp_path):
    write(tmp_path / "main.cu", "#include <cstdio>\nint main(int, char **words) { puts(words[1]); return 3; }\n")
    write(tmp_path / "bare/sitecustomize.py", "import sys\nsys.modules['torch'] = None\n")
    search = f"{tmp_path}/bare:{os.environ['PYTHONPATH']}"
    for hits in ("0 hits", "1 hit"):
        done = run("run", "main.cu", "a b", cwd=tmp_path, KJIT_PYTHON=sys.executable, PYTHONPATH=search)
        assert (done.returncode, done.stdout) == (3, "a b\n") and f"1 build ({hits}, 0 failed)" in done.stderr
