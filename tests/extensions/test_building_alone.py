"""build() and build_inline(): records, timeouts, and what a harness does with errors."""

import inspect
import json
import os
import pickle
import subprocess
import sys
import time

import pytest

import kjit
import kjit.cpp_extension as ours
from extension_support import python, unique, write
from kjit.cpp_extension import build, build_inline, last_build

IN_A_POOL = """
import concurrent.futures, multiprocessing, pathlib, pickle, sys
from kjit.cpp_extension import build_inline
kernel = "__global__ void k() {} void launch() { k<<<1, 1>>>(); }"
with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    jobs = [pool.submit(build_inline, "same", f"int f() {{ return {n}; }}", kernel, functions="f") for n in (31, 32)]
    records = [job.result() for job in jobs]
records.append(build_inline("same", "int f() { return 31; }", kernel, functions="f", timeout=600))
assert not [name for name in sys.modules if name.partition(".")[0] == "torch"]
pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(records))
"""


def jobs():
    return json.loads(subprocess.check_output(["kjit", "daemon", "status", "--json"])).get("jobs", 0)


def wait_for_jobs(count):
    deadline = time.monotonic() + 60
    while jobs() != count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("builds", "loads"), [(build, ours.load), (build_inline, ours.load_inline)])
def test_the_arguments_are_those_of_load_and_a_timeout(builds, loads):
    given = dict(inspect.signature(builds).parameters)
    assert given.pop("timeout").default is None
    assert given == dict(inspect.signature(loads).parameters)


def test_records_made_without_pytorch_load_in_another_process(tmp_path):
    python(IN_A_POOL, tmp_path / "records")
    first, second, again = pickle.loads((tmp_path / "records").read_bytes())
    assert [record.load().f() for record in (first, second, again)] == [31, 32, 31]
    assert (again.path, again.cache_hit, first.cache_hit) == (first.path, True, False)
    assert [(os.path.basename(file.path), file.route) for file in first.files] == [
        ("main.cpp", "lean"),
        ("cuda.cu", "lean"),
    ]
    assert [file.device_compiler for file in first.files] == ["", "nvrtc"]
    assert first.seconds > 0 and len({first, second}) == 2


def test_operators_are_registered_by_the_load_and_not_the_build():
    import torch

    name = unique("deferred")
    source = f'TORCH_LIBRARY({name}, m) {{ m.def("answer", []() -> int64_t {{ return 42; }}); }}'
    record = pickle.loads(pickle.dumps(build_inline(name, source, is_python_module=False)))
    assert not hasattr(getattr(torch.ops, name), "answer")
    assert record.load() == record.path == last_build().path
    assert getattr(torch.ops, name).answer() == 42


def test_a_timeout_ends_the_compiler_and_harms_no_later_build(tmp_path, monkeypatch):
    (source,) = write(tmp_path, {"a.cpp": '#include "late.h"\nextern "C" int f() { return VALUE; }'})
    os.mkfifo(tmp_path / "late.h")
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    with pytest.raises(TimeoutError, match=r"cancelled at its timeout of 1\.5 s") as caught:
        build("late", source, is_python_module=False, timeout=1.5)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, kjit.Error) and isinstance(copy, TimeoutError) and str(copy) == str(caught.value)
    assert "lock" not in str(copy)
    wait_for_jobs(0)
    (tmp_path / "late.h").unlink()
    (tmp_path / "late.h").write_text("#define VALUE 3")
    assert not build("late", source, is_python_module=False, timeout=float("inf")).cache_hit


@pytest.mark.parametrize("timeout", [0, -1, float("nan")])
def test_a_timeout_must_be_positive(timeout):
    with pytest.raises(ValueError, match="timeout must be a positive number"):
        build_inline("never", "", timeout=timeout)


def test_max_jobs_bounds_its_own_build_and_no_other(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "never.h")
    hung = write(tmp_path, {f"{name}.cpp": f'#include "never.h"\nint {name};' for name in "abc"})
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    monkeypatch.setenv("MAX_JOBS", "1")
    program = "import sys, kjit.cpp_extension as k; k.build('hung', sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", program, *hung]) as other:
        try:
            wait_for_jobs(1)
            assert not build("free", write(tmp_path, {"free.cpp": "int not_held_up;"}), timeout=120).cache_hit
            assert jobs() == 1
        finally:
            other.kill()
    wait_for_jobs(0)


def test_an_error_s_diagnostics_survive_pickling():
    with pytest.raises(kjit.CompileError) as caught:
        build_inline(unique("wrong"), "", "__global__ void k(int *x) {\n    *x = typo;\n}")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.diagnostics, error.log, str(error)) == (caught.value.diagnostics, caught.value.log, str(caught.value))
    (found,) = error.diagnostics
    assert (os.path.basename(found.file), found.line, found.severity) == ("cuda.cu", 2, "error")
    assert "typo" in found.message and "lock" not in str(error)


def test_a_verbose_error_prints_the_lines_that_a_harness_would_retry_for(capfd):
    with pytest.raises(kjit.CompileError, match=r"cuda\.cu:1: .*no member") as caught:
        build_inline(unique("wrong"), "", "__global__ void k(int *x) { *x = blockIdx.w; }", verbose=True)
    assert "lock" not in str(caught.value) and "blockIdx.w" in capfd.readouterr().err


def test_a_kernel_s_error_has_diagnostics_too():
    with pytest.raises(kjit.CompileError) as caught:
        kjit.compile("\n__global__ void k(int *x) { *x = typo; }", target="sm_90", name="k.cu")
    assert [(found.file, found.line, "typo" in found.message) for found in caught.value.diagnostics] == [
        ("k.cu", 2, True)
    ]
