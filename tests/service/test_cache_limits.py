"""All that the cache holds counts against its limit, and no user's file can hold up the daemon's loop."""

import os
import subprocess
import time

import pytest

from service_support import PACKAGES, Wire, blobs, build_value, frame, report, source, value_in, wait_until, write
from support import BUILD

pytestmark = pytest.mark.usefixtures("fresh_cache")
HOUR = 3600

# Stands in for a file server: while FLAG exists, opening a file named stalled.* waits, and says so.
STALLING = r"""
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int open(const char *path, int flags, ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, flags);
    while (strstr(path, "/stalled.") && access(FLAG, F_OK) == 0) {
        close(creat(FLAG ".reached", 0600));
        usleep(1000);
    }
    return syscall(SYS_openat, AT_FDCWD, path, flags, __builtin_va_arg(rest, int));
}
"""


def aged(path, seconds, size=1000):
    write(path, "x" * size)
    os.utime(path, (time.time() - seconds,) * 2)
    return path


@pytest.mark.unsanitized
@pytest.mark.parametrize(("name", "header"), [("k.cu", "stalled.h"), ("stalled.cu", "value.h")])
def test_a_stalled_file_holds_up_only_its_own_request(tmp_path, fresh_cache, name, header):
    write(tmp_path / header, "#define VALUE 7\n")
    text = source(preamble=f'#include "{header}"')
    path, flag, shim = write(tmp_path / name, text), tmp_path / "flag", tmp_path / "shim.so"
    members = {"path": str(path)} if name == "stalled.cu" else {"cwd": str(tmp_path)}
    with Wire() as wire:
        assert not wire.compile(text, **members)["cache_hit"]
        assert not wire.compile(source(1))["cache_hit"]
    socket = report("daemon", "status")["socket"]
    report("daemon", "stop")
    wait_until(lambda: not os.path.exists(f"{socket}.lock"))
    compiler = ["cc", "-shared", "-fPIC", f'-DFLAG="{flag}"', "-xc", "-", "-o", shim]
    subprocess.run(compiler, input=STALLING, text=True, check=True)
    subprocess.run([BUILD / "bin/kjitd", "serve", fresh_cache, socket], env={"LD_PRELOAD": str(shim)}, check=True)

    flag.touch()
    with Wire(socket) as stalled, Wire(socket) as other:
        try:
            request = {"op": "compile", "target": "sm_90", "package_dirs": [PACKAGES], **members}
            stalled.sendall(frame(request, text.encode()))
            wait_until((tmp_path / "flag.reached").exists)
            other.settimeout(10)
            assert other.compile(source(1))["cache_hit"]
        finally:
            flag.unlink()
        assert stalled.receive()["cache_hit"]
        assert value_in(stalled.payload) == 7


def test_winners_and_kept_sources_are_evicted_with_the_blobs_in_order_of_use(tmp_path, fresh_cache):
    build_value(tmp_path, 1)
    size = blobs(fresh_cache)[0].stat().st_size
    oldest = aged(fresh_cache / "sources/0123/k.cu", 2 * HOUR)
    older = aged(fresh_cache / "tuned/a.json", HOUR)
    newest = write(fresh_cache / "tuned/b.json", "x" * 1000)
    assert report("cache", "stats")["bytes"] == size + 3000
    assert report("cache", "gc", "--max", size + 2000) == {"removed": 0, "bytes": 1000}
    assert (oldest.parent.exists(), older.exists()) == (False, True)
    assert report("cache", "gc", "--max", 1000) == {"removed": 1, "bytes": size + 1000}
    assert (older.exists(), blobs(fresh_cache), newest.exists()) == (False, [], True)


def test_sources_kept_for_debuggers_stay_within_the_limit(fresh_cache):
    padding, limit = "// " + "x" * 100_000, 700_000
    with Wire() as wire:
        for value in range(10):
            wire.compile(source(value, padding), flags=["-lineinfo"], env={"KJIT_CACHE_MAX": str(limit)})
    kept = [*fresh_cache.glob("sources/*/*")]
    assert kept
    assert sum(path.stat().st_size for path in kept + blobs(fresh_cache)) <= limit


def test_a_new_host_removes_the_indexes_of_those_long_gone(tmp_path, fresh_cache):
    fresh_cache.mkdir(0o700)
    left = [aged(fresh_cache / f"index/pod{number}-0-1.sqlite", 60 * (number + 1)) for number in range(40)]
    live = [aged(fresh_cache / f"index/live-0-1.sqlite{end}", age) for end, age in [("", 900 * HOUR), ("-wal", 1)]]
    killed = [aged(fresh_cache / f"index/killed-0-1.sqlite{end}", 200 * HOUR) for end in ("", "-wal", "-shm")]
    build_value(tmp_path, 1)
    assert [path for path in left + live + killed if path.exists()] == left[:16] + live
    report("cache", "gc", "--max", "0")
    assert [path for path in left + live if path.exists()] == live
    assert report("cache", "stats")["compiles"] == 1
