"""Where a build's time went, and its progress meanwhile."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import struct
import subprocess
import sys
import termios

import pytest

import kjit
from extension_support import needs_nvcc, python, unique, write
from kjit.cpp_extension import build

KERNELS = """
template <int N> __global__ void scale(float *x) { for (int i = 0; i < N; i++) x[i * 32 + threadIdx.x] *= %s; }
void run(float *x) { scale<1><<<1, 32>>>(x); scale<2><<<1, 32>>>(x); }
"""
LAMBDA = """
template <class F> __global__ void each(F f) { f(threadIdx.x); }
void run(float *p) {
    each<<<1, 32>>>([=] __device__(int i) { p[i] *= %s; });
}
"""


def library(folder, files, name=None, **options):
    return build(name or unique("explained"), write(folder, files), is_python_module=False, **options)


def fresh():
    """A number that no earlier run has left in the cache."""
    return int.from_bytes(os.urandom(3), "little")


def explain(*arguments):
    return subprocess.run(["kjit", "explain", *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def slow_compiler(tmp_path):
    """Sleeps for 3.2 s before it compiles slow.cpp on `exact`, and so uses no processor for them."""
    script = tmp_path / "slow-c++"
    script.write_text('#!/bin/sh\ncase "$*" in *slow.cpp*) sleep 3.2;; esac\nexec c++ "$@"\n')
    script.chmod(0o755)
    return {"CXX": str(script), "KJIT_ROUTE": "exact"}


def test_stages_reasons_and_hits(tmp_path, capfd):
    files = {"k.cu": KERNELS % fresh(), "a\x1b[2J é.cpp": f"int f() {{ return {fresh()}; }}"}
    record = library(tmp_path, files, verbose=True)
    kernels, plain = record.files
    assert kernels.stages["host"] > 0 and kernels.stages.keys() & {"nvrtc", "cicc"}
    assert kernels.seconds == pytest.approx(sum(kernels.stages.values()))
    assert plain.stages["host"] > 0 and not plain.stages.keys() & {"nvrtc", "cicc", "link"}
    assert (plain.reason, bool(kernels.reason)) == ("", kernels.device_compiler == "nvcc")
    table = explain().stdout
    assert table == explain(record.name).stdout and table in capfd.readouterr().err
    assert re.search(r"^k\.cu +lean +g\+\+, nv\w+ +\d+\.\d\d s", table, re.MULTILINE) and "\x1b" not in table

    again = library(tmp_path, files, record.name)
    assert again.cache_hit and [(file.seconds, file.stages) for file in again.files] == [(0, {})] * 2
    assert explain().stdout == table


def test_explain_keeps_builds_apart_and_writes_a_trace(tmp_path):
    first = library(tmp_path, {"a.cpp": f"int f() {{ return {fresh()}; }}"})
    with pytest.raises(kjit.CompileError):
        library(tmp_path, {"b.cpp": "int f() { return typo; }"}, "broken")
    assert explain().stdout.startswith("broken failed")
    told = json.loads(explain(first.name, "--json", "--trace", tmp_path / "trace.json").stdout)
    assert told["files"][0]["stages"] == pytest.approx(first.files[0].stages)
    parts = [*told["files"], told["setup"], told["other"]]
    assert told["processor_seconds"] == pytest.approx(sum(part["seconds"] for part in parts))
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert {"host", "link"} <= {event["name"] for event in events}
    assert all(0 <= event["ts"] <= event["ts"] + event["dur"] <= told["seconds"] * 1e6 for event in events)

    unknown, unwritable = explain("never_built"), explain("--trace", tmp_path / "no/trace.json")
    assert (unknown.returncode, unwritable.returncode) == (1, 1)
    assert "never_built" in unknown.stderr and "can't write" in unwritable.stderr


def test_explain_with_no_build(fresh_cache):
    assert "nothing has been built" in explain().stderr


@needs_nvcc
def test_a_whole_run_of_nvcc_is_given_by_stage(tmp_path):
    record = library(tmp_path, {"k.cu": LAMBDA % fresh()}, extra_cuda_cflags=["--extended-lambda"])
    (file,) = record.files
    assert file.reason.startswith("k.cu:3: ") and "lambda" in file.reason
    assert {"cudafe++", "cicc", "host"} <= file.stages.keys()
    advice = json.loads(explain("--json").stdout)["advice"]
    (saving,) = [each["seconds"] for each in advice if "k.cu" in each["advice"]]
    assert saving <= file.seconds - file.stages["cicc"] + 1e-6
    assert not [each for each in advice if "lazy" in each["advice"]]


@needs_nvcc
def test_a_lean_file_says_why_nvcc_has_its_kernels(tmp_path):
    text = "struct Flags {\n    int a : 3;\n};\n__global__ void k(Flags *f) { f->a = 1; }"
    (file,) = library(tmp_path, {"k.cu": text}).files
    assert (file.route, file.device_compiler) == ("lean", "nvcc")
    assert re.match(r"k\.cu:(2: NVRTC may differ|1: NVRTC is of another release)", file.reason)


@needs_nvcc
def test_lazy_is_advised_for_the_time_of_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_DEVICE_COMPILER", "nvcc")
    library(tmp_path, {"k.cu": KERNELS % fresh()})
    (file,) = library(tmp_path, {"k.cu": KERNELS % fresh()}).files
    (saving,) = [each["seconds"] for each in json.loads(explain("--json").stdout)["advice"] if "lazy" in each["advice"]]
    assert saving == pytest.approx(file.stages["cicc"] + file.stages["ptxas"])


BUILD = """
import sys
from kjit.cpp_extension import build
print(max(file.waited for file in build("slow", sys.argv[1:], is_python_module=False).files))
"""


def test_a_log_gets_a_line_and_waiting_is_no_work(tmp_path, slow_compiler):
    sources = write(tmp_path, {f"{name}/slow.cpp": f"int {name}() {{ return {fresh()}; }}" for name in "ab"})
    done = python(BUILD, *sources, **slow_compiler, KJIT_JOBS="1")
    lines = [line for line in done.stderr.splitlines() if line.startswith("kjit: building")]
    assert re.match(r"kjit: building slow: [01]/2 files, \d+ s", lines[0]) and "\x1b" not in done.stderr
    told = json.loads(explain("--json").stdout)
    assert len(lines) <= 2 + told["seconds"] // 30
    assert float(done.stdout) > 2 and all(file["seconds"] < 2 for file in told["files"])


def test_progress_can_be_turned_off(tmp_path, slow_compiler):
    sources = write(tmp_path, {"slow.cpp": f"int f() {{ return {fresh()}; }}"})
    assert "kjit: building" not in python(BUILD, *sources, **slow_compiler, KJIT_PROGRESS="0").stderr


def on_terminal(command, columns, **variables):
    """All that the command writes to its terminal."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    variables = {**os.environ, "TERM": "xterm", "KJIT_PYTHON": sys.executable, **variables}
    variables.pop("MAKELEVEL", None)
    in_foreground = ["setsid", "--ctty", "--wait", *command]
    streams = {"stdin": terminal, "stdout": subprocess.DEVNULL, "stderr": terminal}
    with subprocess.Popen(in_foreground, env=variables, **streams) as process:
        shown = b""
        while process.poll() is None or select.select([screen], [], [], 0)[0]:
            if select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0, shown
    return shown.decode()


HIDING = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], capture_output=True, check=True)"


@pytest.mark.parametrize(("start", "columns"), [([sys.executable], 55), (["kjit", "run", "-c", HIDING], 120)])
def test_a_terminal_gets_a_bar_though_a_parent_hides_the_output(tmp_path, slow_compiler, start, columns):
    sources = write(tmp_path, {"slow.cpp": f"int f() {{ return {fresh()}; }}"})
    shown = on_terminal([*start, "-c", BUILD, *sources], columns, **slow_compiler)
    *bars, last = re.findall(r"\r([^\r\n]*)\x1b\[K", shown)
    assert last == "" and all(len(bar) < columns for bar in bars)
    assert len([bar for bar in bars if re.match(r"kjit: building slow \[-+\] 0/1 files, \d+ s", bar)]) >= 2
    assert any(bar.endswith("host on slow.cpp") for bar in bars) == (columns == 120)


NINJA = """
rule compile
  command = c++ -c $in -o $out $flags 2> $out.log
build quick.o: compile quick.cpp
build a.o: compile a.cpp || quick.o
  flags = -Wa,--defsym,sleep=1
build b.o: compile b.cpp || quick.o
  flags = -Wa,--defsym,sleep=1
"""


@pytest.fixture
def slow_assembler(tmp_path, monkeypatch):
    """kjit leaves a compiler that is a script alone, so it is g++'s assembler that sleeps."""
    script = tmp_path / "bin/as"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\ncase "$*" in *sleep=1*) sleep 3.2;; esac\nexec {shutil.which("as")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {f"{name}.cpp": f"int {name}() {{ return {fresh()}; }}" for name in ("quick", "a", "b")})


@pytest.mark.skipif(not shutil.which("ninja"), reason="ninja is not installed")
def test_the_commands_of_a_run_share_a_status_and_a_table(tmp_path, slow_assembler):
    """ninja hides a command's output, and takes it out of the terminal's foreground."""
    write(tmp_path, {"build.ninja": NINJA})
    shown = on_terminal(["kjit", "run", "ninja", "-j2"], 120)
    *bars, last = re.findall(r"\r([^\r\n]*)\x1b\[K", shown)
    both = r"kjit: building: 1 file done, \d+ s: host on [ab]\.cpp, host on [ab]\.cpp"
    assert last == "" and any(re.fullmatch(both, bar) for bar in bars)
    told = json.loads(explain("run", "--json").stdout)
    assert told["text"].startswith("kjit run compiled 3 files in")
    paths = [file["path"] for file in told["files"]]
    runs = {paths[span["file"]]: span for span in told["spans"] if span["stage"] == "host"}
    assert runs["quick.cpp"]["end"] <= runs["a.cpp"]["start"] < runs["b.cpp"]["end"] <= told["seconds"]


def test_a_compiler_s_log_gets_no_progress(slow_assembler):
    command = ["kjit", "c++", "-c", "a.cpp", "-Wa,--defsym,sleep=1"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    table = explain("a.cpp").stdout
    assert re.search(r"^a\.cpp +exact +c\+\+ .* host \d", table, re.MULTILINE)
    subprocess.run(command, check=True)
    assert explain().stdout == table


def test_a_long_run_keeps_its_slowest_files(tmp_path):
    write(tmp_path, {f"{number}.cpp": f"int x = {fresh()};" for number in range(101)})
    write(tmp_path, {"0.cpp": f"#include <vector>\nint x = {fresh()};"})
    variables = {**os.environ, "KJIT_PYTHON": sys.executable}
    loop = "for file in *.cpp; do c++ -c $file; done"
    subprocess.run(["kjit", "run", "sh", "-ec", loop], cwd=tmp_path, env=variables, check=True)
    told = json.loads(explain("--json").stdout)
    assert (told["file_count"], len(told["files"]), told["files"][0]["path"]) == (101, 100, "0.cpp")
    assert {span["file"] for span in told["spans"]} - {None} == set(range(100))
    parts = [*told["files"], told["setup"], told["other"]]
    assert told["processor_seconds"] == pytest.approx(sum(part["seconds"] for part in parts))


def test_warming_shows_its_progress(tmp_path):
    """The compiler is slow and then fails, which spares the test the work."""
    script = tmp_path / "c++"
    script.write_text("#!/bin/sh\nsleep 3.2\nexit 1\n")
    script.chmod(0o755)
    variables = {**os.environ, "KJIT_PYTHON": sys.executable, "CXX": str(script)}
    done = subprocess.run(["kjit", "warm"], env=variables, capture_output=True, text=True)
    assert re.search(r"^kjit: warming up: 0/\d+ parts, \d+ s", done.stderr, re.MULTILINE)


def test_warming_is_explained(monkeypatch):
    """The entry that is removed is the quickest to make again."""
    monkeypatch.setenv("KJIT_PYTHON", sys.executable)
    listing = subprocess.check_output(["kjit", "cache", "ls", "--name", "empty.so", "--json"])
    for entry in json.loads(listing)["entries"]:
        subprocess.run(["kjit", "cache", "rm", entry["key"]], check=True)
    subprocess.run(["kjit", "warm"], check=True)
    assert re.match(r"kjit warm ran for .*\n\(set-up\) .*helper \d", explain("warm").stdout, re.DOTALL)
