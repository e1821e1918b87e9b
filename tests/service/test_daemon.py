"""The daemon's life: how it starts, what it keeps of its first client, how it shares work, and how it ends."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from sandbox import sandbox
from service_support import (
    KJIT,
    Build,
    Runner,
    build_value,
    daemon,
    has_ended,
    helpers,
    refusal,
    report,
    run,
    script,
    source,
    wait_until,
    write,
)
from support import BUILD

pytestmark = pytest.mark.usefixtures("fresh_cache")


def test_start_status_and_stop():
    assert report("daemon", "status") == {"running": False, "pid": None, "socket": None}
    started = report("daemon", "start")
    assert report("daemon", "status")["pid"] == started["pid"]
    assert report("daemon", "stop") == {"stopped": True}
    assert has_ended(started["pid"])
    assert not list(Path(started["socket"]).parent.glob(Path(started["socket"]).name + "*"))
    assert report("daemon", "stop") == {"stopped": False}


def test_no_exit_handler_runs_under_the_threads_that_are_left(tmp_path, fresh_cache):
    """OpenSSL has one, which frees what a thread that is connecting to a store still uses."""
    handler = """#include <stdio.h>
        #include <unistd.h>
        __attribute__((destructor)) static void note(void) { fprintf(fopen(NOTES, "a"), "%d\\n", getpid()); }"""
    notes, shim = tmp_path / "notes", tmp_path / "shim.so"
    compiler = ["cc", "-shared", "-fPIC", f'-DNOTES="{notes}"', "-xc", "-", "-o", shim]
    subprocess.run(compiler, input=handler, text=True, check=True)
    socket = report("daemon", "start")["socket"]
    report("daemon", "stop")
    variables = {"LD_PRELOAD": str(shim), "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "")}
    starter = subprocess.Popen([BUILD / "bin/kjitd", "serve", fresh_cache, socket], env=variables)
    assert starter.wait() == 0
    pid = report("daemon", "status")["pid"]
    report("daemon", "stop")
    assert has_ended(pid)
    assert notes.read_text().split() == [str(starter.pid)]


def test_an_idle_daemon_leaves_with_its_workers_and_its_statistics_stay(tmp_path):
    build_value(tmp_path, 1, KJIT_IDLE_SECONDS=2)
    status = report("daemon", "status")
    assert status["idle_workers"]
    wait_until(lambda: all(map(has_ended, [status["pid"], *status["idle_workers"]])))
    assert build_value(tmp_path, 1).hit
    statistics = report("cache", "stats")
    assert [statistics[name] for name in ("hits", "misses", "compiles", "entries")] == [1, 1, 1, 1]


@pytest.mark.parametrize("backend", ["sm_90", "cpu"])
def test_64_clients_on_a_cold_cache_share_one_daemon_and_one_compile(tmp_path, fresh_cache, backend):
    path = write(tmp_path / "k.cu", source(64))
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    held = os.open(gate, os.O_RDWR)
    builds = [Build(path, target=backend, prefix=["sh", "-c", f'read go < {gate}; exec "$0" "$@"']) for _ in range(64)]
    os.write(held, b"\n" * 64)
    assert sorted(each.wait().outcome for each in builds) == [(64, "hit")] * 63 + [(64, "miss")]
    os.close(held)
    statistics = report("cache", "stats")
    assert (statistics["compiles"], statistics["entries"], statistics["hits"]) == (1, 1, 63)
    assert [
        each.pid for each in psutil.process_iter(["cmdline"]) if str(fresh_cache) in (each.info["cmdline"] or [])
    ] == [daemon().pid]


def test_one_warm_worker_serves_compile_after_compile(tmp_path):
    workers = []
    for value in range(3):
        build_value(tmp_path, value)
        workers.append(report("daemon", "status")["idle_workers"])
    assert len(workers[0]) == 1
    assert workers == [workers[0]] * 3


def test_jobs_are_bounded(tmp_path):
    builds = [Build(write(tmp_path / f"{value}.cu", source(value)), KJIT_JOBS=1) for value in range(6)]
    assert [each.wait().value for each in builds] == list(range(6))
    assert len(report("daemon", "status")["idle_workers"]) == 1


def test_a_hit_does_not_wait_behind_a_compile(tmp_path):
    build_value(tmp_path, 1)
    os.mkfifo(tmp_path / "never.h")
    stuck = Build(write(tmp_path / "stuck.cu", '#include "never.h"'), target="cpu", KJIT_JOBS=1)
    wait_until(lambda: report("daemon", "status")["jobs"])
    assert build_value(tmp_path, 1, KJIT_JOBS=1).outcome == (1, "hit")
    assert stuck.process.poll() is None
    stuck.process.kill()
    stuck.process.communicate()


def test_the_daemon_keeps_nothing_of_its_first_client(tmp_path):
    reader, writer = os.pipe()
    variables = {**os.environ, "SECRET": "1", "CXX": "/no/such/compiler", "KJIT_TARGET": "sm_80"}
    variables["LD_LIBRARY_PATH"] = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"

    def restrict():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    subprocess.run(
        [KJIT, "daemon", "start"],
        cwd=tmp_path,
        env=variables,
        pass_fds=[writer],
        capture_output=True,
        check=True,
        preexec_fn=restrict,
        timeout=60,
    )
    os.close(writer)
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""
    os.close(reader)
    process = daemon()
    assert process.cwd() == "/"
    assert os.getsid(process.pid) == process.pid
    assert set(process.cpu_affinity()) >= os.sched_getaffinity(0)
    assert build_value(tmp_path, 1, target="cpu").value == build_value(tmp_path, 1).value == 1
    for each in [process, *helpers(process, "kjit-worker")]:
        assert not {"SECRET", "CXX", "KJIT_TARGET"} & set(each.environ())
        assert str(tmp_path) not in str(each.environ())
    process.terminate()
    wait_until(lambda: has_ended(process.pid))


@pytest.mark.parametrize("runtime", ["/no/such/folder", "/" + "long" * 60, None])
def test_a_long_or_missing_runtime_folder(tmp_path, runtime):
    assert build_value(tmp_path, 1, XDG_RUNTIME_DIR=runtime, TMPDIR=runtime, target="cpu").value == 1


def test_a_cache_folder_far_longer_than_a_socket_s_path(tmp_path):
    folder = tmp_path / ("é " * 60) / ("x" * 200)
    try:
        assert [build_value(tmp_path, 1, KJIT_CACHE_DIR=folder).hit for _ in range(2)] == [False, True]
    finally:
        run("daemon", "stop", KJIT_CACHE_DIR=folder)


def test_a_socket_folder_that_is_not_private_is_passed_over(tmp_path_factory):
    usual = Path(report("daemon", "start")["socket"]).parent
    assert usual.stat().st_mode & 0o777 == 0o700
    runtime = tmp_path_factory.mktemp("r")
    with sandbox() as box:
        box.mount_disk(usual, "mode=777")
        options = {"prefix": box.prefix, "XDG_RUNTIME_DIR": runtime}
        socket = Path(report("daemon", "start", **options)["socket"])
        run("daemon", "stop", **options)
    assert socket.parent == runtime / usual.name


def test_a_daemon_whose_files_are_cleaned_away_makes_way_and_its_runner_lives_on(tmp_path):
    first = report("daemon", "start")
    with Runner(source(5)) as runner:
        os.unlink(first["socket"])
        assert build_value(tmp_path, 1).value == 1
        wait_until(lambda: has_ended(first["pid"]))
        assert runner.result() == 5


def other_version(folder):
    """A copy of the installation whose library takes itself for another build."""
    for part in ("bin", "lib", "share"):
        shutil.copytree(BUILD / part, folder / part, symlinks=True, ignore=shutil.ignore_patterns("*.a"))
    build_id = (BUILD / "gen/build_id.h").read_text().split('"')[1].encode()
    library = (folder / "lib/libkjit.so").resolve()
    library.write_bytes(library.read_bytes().replace(build_id, build_id[::-1]))
    return str(folder / "bin/kjit")


def test_two_versions_at_once_have_a_daemon_each_and_one_cache(tmp_path):
    other = other_version(tmp_path / "other")
    theirs = daemon(program=other)
    assert theirs.pid != daemon().pid
    builds = [Build(write(tmp_path / f"k{n}.cu", source(n)), program=[KJIT, other][n % 2]) for n in range(8)]
    assert [each.wait().value for each in builds] == list(range(8))
    assert build_value(tmp_path, 0, program=other).hit
    assert report("cache", "stats")["entries"] == 8
    shutil.rmtree(tmp_path / "other")
    wait_until(lambda: has_ended(theirs.pid))


def test_clients_with_different_toolchains_at_once(tmp_path):
    path = write(tmp_path / "k.cu", source())
    builds = []
    for value in (1, 2):
        script(tmp_path / f"env{value}/bin/c++", f'exec {shutil.which("c++")} -DVALUE={value} "$@"')
        builds.append(Build(path, target="cpu", PATH=f"{tmp_path}/env{value}/bin:{os.environ['PATH']}"))
    assert [each.wait().outcome for each in builds] == [(1, "miss"), (2, "miss")]


@pytest.mark.parametrize(
    ("name", "value"),
    [("KJIT_CACHE_MAX", "lots"), ("KJIT_CACHE_MAX", "-1G"), ("KJIT_JOBS", "0"), ("KJIT_TIMEOUT", "1.5")],
)
def test_a_bad_setting_is_named(name, value):
    assert f"{name} must be" in refusal("cache", "stats", **{name: value})
