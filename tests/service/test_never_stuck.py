"""No client waits on another's slow build, on a limit that is another's, or on a daemon that has been stopped."""

import contextlib
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from service_support import Build, Wire, build_value, daemon, frame, has_ended, report, source, wait_until, write

pytestmark = pytest.mark.usefixtures("fresh_cache")


@contextlib.contextmanager
def hung_builds(folder, count, **variables):
    """Each waits for a header that never comes, so it holds its place and uses no core."""
    if not (folder / "never.h").exists():
        os.mkfifo(folder / "never.h")
    paths = [
        write(folder / f"{time.time_ns()}.cu", f'#include "never.h"\nint v{time.time_ns()};') for _ in range(count)
    ]
    builds = [Build(path, target="cpu", **variables) for path in paths]
    try:
        yield builds
    finally:
        for each in builds:
            each.process.kill()
            each.process.communicate()


def jobs():
    return report("daemon", "status").get("jobs", 0)


def test_a_quick_build_passes_slow_ones_on_every_core(tmp_path):
    cores = len(daemon().cpu_affinity())
    with hung_builds(tmp_path, cores) as slow:
        wait_until(jobs)
        assert build_value(tmp_path, 1).outcome == (1, "miss")
        assert [each.process.poll() for each in slow] == [None] * cores


def test_a_client_at_its_own_limit_holds_up_nobody(tmp_path):
    with hung_builds(tmp_path, 3, KJIT_JOBS=1):
        wait_until(jobs)
        assert build_value(tmp_path, 1).outcome == (1, "miss")
        assert jobs() == 1


def test_a_client_with_a_low_limit_is_not_kept_out_by_others(tmp_path):
    with hung_builds(tmp_path, 1):
        wait_until(jobs)
        assert build_value(tmp_path, 1, KJIT_JOBS=1).outcome == (1, "miss")


def test_a_client_with_nothing_running_goes_before_one_with_a_backlog(tmp_path):
    """Of two places, this process holds one and has more requests waiting. The other place then falls free."""
    os.mkfifo(tmp_path / "mine.h")
    with contextlib.ExitStack() as stack:
        (other,) = stack.enter_context(hung_builds(tmp_path, 1, KJIT_JOBS=2))
        wait_until(jobs)
        for number in range(3):
            header = {"op": "compile", "target": "cpu", "env": {"KJIT_JOBS": "2", "PATH": os.environ["PATH"]}}
            text = f'#include "{tmp_path}/mine.h"\nint v{number};'
            stack.enter_context(Wire()).sendall(frame(header, text.encode()))
        wait_until(lambda: jobs() == 2)
        threads = daemon().num_threads()
        late = Build(write(tmp_path / "late.cu", source(5)), KJIT_JOBS=2)
        wait_until(lambda: daemon().num_threads() > threads)
        time.sleep(1)  # from its thread's start to the queue
        other.process.kill()
        assert late.wait().value == 5


def test_waiting_is_not_counted_as_building(tmp_path):
    with hung_builds(tmp_path, 1, KJIT_JOBS=1):
        wait_until(jobs)
        start = time.monotonic()
        late = Build(write(tmp_path / "late.cu", source(5)), KJIT_JOBS=1)
        time.sleep(3)
    seconds = report("cache", "show", late.wait().key)["seconds"]
    assert 0 < seconds < time.monotonic() - start - 1.5


def test_a_stopped_daemon_is_replaced_and_a_long_build_is_not_taken_for_one(tmp_path):
    stopped, other = daemon(), {"KJIT_CACHE_DIR": tmp_path / "other"}
    working = daemon(**other)
    try:
        with hung_builds(tmp_path, 1, **other) as (long,):
            wait_until(lambda: report("daemon", "status", **other)["jobs"])
            time.sleep(1)
            stopped.suspend()
            with ThreadPoolExecutor() as pool:
                builds = list(pool.map(lambda value: build_value(tmp_path, value), range(3)))
            assert long.process.poll() is None and daemon(**other) == working
    finally:
        stopped.resume()
        report("daemon", "stop", **other)
    assert [each.value for each in builds] == [0, 1, 2]
    assert builds[0].warnings == ["kjit: the daemon has stopped answering, so another takes its place"]
    successor = daemon()
    wait_until(lambda: has_ended(stopped.pid))
    assert daemon() == successor != stopped
    assert build_value(tmp_path, 0).hit


@pytest.mark.unsanitized
@pytest.mark.parametrize(("option", "limit"), [("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)])
def test_the_first_clients_soft_memory_limit_is_lifted(option, limit):
    started = daemon(prefix=["sh", "-c", f'ulimit -S {option} 300000; exec "$0" "$@"'])
    assert started.rlimit(limit)[0] == resource.getrlimit(limit)[1]
