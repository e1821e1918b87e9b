"""Whatever could change a kernel's code gives new code, and nothing else does."""

import json
import os
import shutil

import pytest

from service_support import GPU_TARGET, Build, build, refusal, report, run, script, source, wait_until, write
from support import stop_daemon

on_each_backend = pytest.mark.parametrize("backend", [GPU_TARGET, "cpu"])


@pytest.fixture
def project(tmp_path, request):
    """kernel.cu includes outer.h, which names value.h through a macro. value.h is in the second include folder."""
    folder = tmp_path / "project"
    write(folder / "kernel.cu", source(preamble=f'// {request.node.name}\n#include "outer.h"'))
    write(folder / "outer.h", "#define NAME <value.h>\n#include NAME\n")
    write(folder / "second/value.h", "#define VALUE 1\n")
    (folder / "first").mkdir()
    return folder


def outcome(folder, backend, **options):
    return build(folder / "kernel.cu", "-Ifirst", "-Isecond", target=backend, cwd=folder, **options).outcome


@on_each_backend
def test_a_deep_header_edited_with_its_size_and_date_kept_and_then_put_back(project, backend):
    header = project / "second/value.h"
    before = header.stat()
    seen = []
    for value in (1, 2, 1, 2):
        header.write_text(f"#define VALUE {value}\n")
        os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(outcome(project, backend))
    assert seen == [(1, "miss"), (2, "miss"), (1, "hit"), (2, "hit")]


@on_each_backend
def test_a_new_header_that_shadows_an_old_one(project, backend):
    assert outcome(project, backend) == (1, "miss")
    shadow = write(project / "first/value.h", "#define VALUE 2\n")
    assert outcome(project, backend) == (2, "miss")
    shadow.unlink()
    assert outcome(project, backend) == (1, "hit")


@on_each_backend
def test_a_header_that_was_only_asked_after(project, backend):
    write(project / "second/value.h", '#if __has_include("extra.h")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n')
    assert outcome(project, backend) == (1, "miss")
    write(project / "first/extra.h", "")
    assert outcome(project, backend) == (2, "miss")


@on_each_backend
def test_a_touched_or_copied_project_hits_and_then_follows_its_own_headers(project, backend, tmp_path):
    assert outcome(project, backend) == (1, "miss")
    for file in project.rglob("*"):
        os.utime(file, (1e9, 1e9))
    assert outcome(project, backend) == (1, "hit")
    copy = shutil.copytree(project, tmp_path / "копия 2")
    assert outcome(copy, backend) == (1, "hit")
    write(copy / "second/value.h", "#define VALUE 2\n")
    assert [outcome(copy, backend), outcome(project, backend)] == [(2, "miss"), (1, "hit")]


@on_each_backend
def test_a_failure_is_not_remembered(project, backend):
    header = project / "second/value.h"
    header.unlink()
    assert "value.h" in refusal("compile", "kernel.cu", "-t", backend, "--", "-Ifirst", "-Isecond", cwd=project)
    header.write_text("#define VALUE 3\n")
    assert outcome(project, backend) == (3, "miss")


def test_source_a_then_b_then_a(tmp_path):
    seen = [build(write(tmp_path / "aba.cu", source(value))).outcome for value in (1, 2, 1)]
    assert seen == [(1, "miss"), (2, "miss"), (1, "hit")]


def edit_in_place(project):
    write(project / "second/value.h", "#define VALUE 2\n")


def add_a_shadow(project):
    write(project / "first/value.h", "#define VALUE 2\n")


def switch_a_link(project):
    (project / "second").unlink()
    (project / "second").symlink_to("two")


def swap_folders(project):
    (project / "one").rename(project / "old")
    (project / "two").rename(project / "one")


@pytest.mark.parametrize("change", [edit_in_place, add_a_shadow, switch_a_link, swap_folders])
def test_a_change_just_after_the_compiler_has_read_the_header(project, tmp_path, change):
    (project / "second").rename(project / "one")
    (project / "second").symlink_to("one")
    write(project / "two/value.h", "#define VALUE 2\n")
    read, go = tmp_path / "read", tmp_path / "go"
    pausing = f'c++ "$@" || exit\ncase "$*" in *-MD*) touch {read}; until [ -e {go} ]; do sleep 0.01; done; esac'
    compiler = script(tmp_path / "cxx", pausing)
    first = Build(project / "kernel.cu", "-Ifirst", "-Isecond", target="cpu", cwd=project, CXX=compiler)
    wait_until(read.exists)
    change(project)
    go.touch()
    assert first.wait().value == 1
    assert outcome(project, "cpu", CXX=compiler) == (2, "miss")


def test_headers_rewritten_all_through_nvrtc_s_compiles(project):
    header = project / "second/value.h"
    for round_number in range(5):
        running = Build(project / "kernel.cu", "-Ifirst", "-Isecond", cwd=project)
        value = 1000 * round_number
        while running.process.poll() is None:
            value = 1000 * round_number + (value + 1) % 3
            write(project / "next", f"#define VALUE {value}\n").rename(header)
        running.wait()
        for value in range(1000 * round_number, 1000 * round_number + 3):
            write(header, f"#define VALUE {value}\n")
            assert outcome(project, GPU_TARGET)[0] == value


@pytest.fixture(scope="module")
def nvrtc_major():
    return json.loads(run("doctor", "--quick", "--json").stdout)["parts"]["nvrtc"].partition(".")[0]


@pytest.mark.parametrize("way", ["in place", "by a hard link", "by a symbolic link", "with no daemon"])
@pytest.mark.parametrize("header", ["cub/deep/value.cuh", "another_package.h"])
def test_a_header_in_the_toolkit_edited_by_hand(tmp_path, nvrtc_major, fresh_cache, header, way):
    home = tmp_path / "cuda"
    installed = edited = write(home / "include" / header, "#define VALUE 0\n")
    if "link" in way:
        edited = installed.rename(tmp_path / "elsewhere.h")
        (os.link if "hard" in way else os.symlink)(edited, installed)
    write(home / "include/cuda_runtime_api.h", f"#define CUDART_VERSION {nvrtc_major}000\n")
    path = write(tmp_path / "k.cu", source(preamble=f"#include <{header}>"))
    before, seen = edited.stat(), []
    for value in (1, 2, 1):
        if way == "with no daemon":
            stop_daemon(fresh_cache)
        edited.write_text(f"#define VALUE {value}\n")
        os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(build(path, CUDA_HOME=home).outcome)
    assert seen == [(1, "miss"), (2, "miss"), (1, "hit")]


def test_a_header_of_the_compilers_edited_while_it_runs(tmp_path):
    """The first build has the key of one text and the code of another, so it must not be kept."""
    header = write(tmp_path / "gcc/own/value.h", "#define VALUE 1\n")
    edit = f'case "$*" in *-MD*) [ -e {tmp_path}/go ] || echo "#define VALUE 2" > {header}; touch {tmp_path}/go; esac'
    compiler = script(tmp_path / "cxx", f'{edit}\nexec c++ -iprefix {tmp_path}/gcc/ -iwithprefix own "$@"')
    path = write(tmp_path / "k.cu", source(preamble="#include <value.h>"))
    assert build(path, target="cpu", CXX=compiler).value == 2
    write(header, "#define VALUE 1\n")
    assert build(path, target="cpu", CXX=compiler).outcome == (1, "miss")


def test_another_compiler_at_the_same_path(tmp_path):
    path = write(tmp_path / "compiler.cu", source())
    seen = [
        build(path, target="cpu", CXX=script(tmp_path / "cxx", f'exec c++ -DVALUE={value} "$@"')).outcome
        for value in (1, 2)
    ]
    assert seen == [(1, "miss"), (2, "miss")]


def test_one_byte_of_a_large_compiler(tmp_path):
    path, compiler = (
        write(tmp_path / "large.cu", source(1)),
        script(tmp_path / "cxx", 'exec c++ "$@"\n' + "#" * (4 << 20)),
    )
    assert [build(path, target="cpu", CXX=compiler).hit for _ in range(2)] == [False, True]
    dates = compiler.stat()
    with compiler.open("r+b") as file:
        file.seek(100_000)
        file.write(b"!")
    os.utime(compiler, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert not build(path, target="cpu", CXX=compiler).hit


@on_each_backend
def test_system_folders_are_searched_last(project, backend):
    write(project / "first/value.h", "#define VALUE 2\n")
    orders = [("-isystem", "first", "-Isecond"), ("-Ifirst", "-Isecond"), ("-Ifirst", "-Isecond", "-isystem", "first")]
    assert [build(project / "kernel.cu", *flags, target=backend, cwd=project).value for flags in orders] == [
        1,
        2,
        1,
    ]


def test_another_target_or_flag(tmp_path):
    path = write(
        tmp_path / "arch.cu", source("ARCH + MORE", "#ifdef __CUDA_ARCH__\n#define ARCH __CUDA_ARCH__\n#endif")
    )
    cases = [("sm_80", 1), ("sm_90", 1), ("sm_90", 2), ("sm_80", 1)]
    seen = [build(path, f"-DMORE={more}", target=target).outcome for target, more in cases]
    assert seen == [(801, "miss"), (901, "miss"), (902, "miss"), (801, "hit")]


def test_a_build_that_names_its_folder_is_not_shared_with_a_copy(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    seen = [build(folder / "kernel.cu", "-lineinfo", "-Isecond", cwd=folder).hit for folder in (project, copy, project)]
    assert seen == [False, False, True]
    assert "another folder" in report("cache", "why")["misses"][0]["reasons"][0]
