"""The libraries in a build folder: what their bytes depend on, how long they stay, and how they come back."""

import ctypes
import hashlib
import json
import os
import pickle
import re
import subprocess
from pathlib import Path

import pytest

import kjit
from extension_support import needs_nvcc, unique, write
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


MANY_KERNELS = """
namespace { __global__ void plain(float *x) { *x = %d; } }
template <int N> __global__ void scale(float *x) { x[threadIdx.x] *= N; }
template <int N = 40> void launch(float *x) { scale<N><<<1, 4>>>(x); if constexpr (N > 1) launch<N - 1>(x); }
void run(float *x) { plain<<<1, 1>>>(x); launch(x); }
"""


def test_a_librarys_bytes_depend_on_its_sources_alone(tmp_path, new_cache, monkeypatch):
    """Not on the cache, the folders, the number of jobs or an earlier build, with either linker."""

    def contents(folder, value, flags=()):
        files = {"k.cu": MANY_KERNELS % value, "a.cpp": "static int calls; int f() { throw ++calls; }"}
        record = build("same", write(folder, files), extra_ldflags=flags, build_directory=folder / "build")
        return hashlib.sha256(Path(record.path).read_bytes()).hexdigest()

    def by_each_linker(folder):
        return [contents(folder, 2, flags) for flags in ([], ["-g", "-lm"])]

    new_cache()
    first = by_each_linker(tmp_path / "one")
    new_cache()
    monkeypatch.setenv("KJIT_JOBS", "1")
    assert contents(tmp_path / "another project", 1) not in first
    assert by_each_linker(tmp_path / "a/longer/way") == first


@needs_nvcc
def test_no_temporary_name_reaches_a_library(tmp_path, monkeypatch):
    def contents(file, **options):
        sources = write(tmp_path, {file: f"int {unique('variable')};"})
        return Path(build("unnamed", sources, build_directory=tmp_path, **options).path).read_bytes()

    assert b".sock.work" not in contents("a.cpp", extra_cflags=["-g"])
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    assert not re.search(rb"tmpxft_(?!00000000)", contents("k.cu"))
