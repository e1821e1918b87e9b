"""The libraries in a build folder: what their bytes depend on, how long they stay, and how they come back."""

import ctypes
import json
import os
import pickle
import subprocess
from pathlib import Path

import pytest

import kjit
from extension_support import unique, write
from kjit.cpp_extension import build, build_inline
from support import stop_daemon

SOURCE = 'char ballast[200000] = {1};\nextern "C" int f() { return %d; }'


@pytest.fixture
def new_cache(tmp_path_factory, monkeypatch, pool):
    """Starts an empty cache, but for what PyTorch says of its flags, which takes seconds to ask."""
    folders = []

    def start():
        folders.append(tmp_path_factory.mktemp("fresh") / "cache")
        for blob in pool.cache.glob("blobs/*/*"):
            if blob.stat().st_size < 4096 and b'"kind":"toolchain"' in blob.read_bytes():
                write(folders[-1], {str(blob.relative_to(pool.cache)): blob.read_bytes()})
        monkeypatch.setenv("KJIT_CACHE_DIR", str(folders[-1]))
        return folders[-1]

    yield start
    for folder in folders:
        stop_daemon(folder)


def from_file(folder, name, value):
    sources = write(folder, {"a.cpp": SOURCE % value})
    return build(name, sources, build_directory=folder / "build", is_python_module=False)


def from_text(folder, name, value):
    options = {"build_directory": folder / "build", "is_python_module": False, "no_implicit_headers": True}
    return build_inline(name, SOURCE % value, **options)


def value_of(record):
    return ctypes.CDLL(pickle.loads(pickle.dumps(record)).load()).f()


def test_age_alone_removes_no_library(tmp_path):
    old = from_file(tmp_path, "aged", 1)
    os.utime(old.path, (0, 0))
    from_file(tmp_path, "aged", 2)
    assert os.path.exists(old.path)


def test_a_library_that_is_gone_comes_back_from_the_cache_without_its_sources(tmp_path):
    name = unique("gone")
    old, latest = from_file(tmp_path, name, 1), from_file(tmp_path, name, 2)
    os.unlink(old.path)
    os.unlink(tmp_path / "a.cpp")
    assert value_of(old) == 1
    assert (tmp_path / f"build/{name}.so").samefile(latest.path)


def test_old_versions_are_within_the_size_limit_and_still_load(tmp_path, new_cache, monkeypatch):
    cache, limit, name = new_cache(), 2_000_000, unique("bounded")
    monkeypatch.setenv("KJIT_CACHE_MAX", str(limit))
    write(tmp_path, {f"build/{name}_notes.so": "the user's own"})
    only_version, edited = from_file(tmp_path, unique("single"), 77), from_file(tmp_path, name, 99)
    records = [from_text(tmp_path, name, value) for value in range(12)]
    assert not os.path.exists(records[0].path)
    subprocess.run(["kjit", "cache", "gc"], check=True, capture_output=True)
    old = [record.path for record in records[:-1] if os.path.exists(record.path)]
    used = sum(map(os.path.getsize, [*old, *cache.glob("blobs/*/*")]))
    assert old and used <= limit
    assert json.loads(subprocess.check_output(["kjit", "cache", "stats", "--json"]))["bytes"] == used

    subprocess.run(["kjit", "cache", "gc", "--max", "1"], check=True, capture_output=True)
    kept = {Path(only_version.path), Path(records[-1].path), tmp_path / f"build/{name}_notes.so"}
    assert {path for path in tmp_path.glob("build/*.so") if not path.is_symlink()} == kept
    assert value_of(records[0]) == 0
    write(tmp_path, {"a.cpp": SOURCE % 100})
    with pytest.raises(kjit.Error, match=r"is gone from .* sources or compilers have changed: build it again"):
        edited.load()
