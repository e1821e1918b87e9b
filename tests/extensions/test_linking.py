"""What the linker and the dynamic linker make of an extension is what they make of PyTorch's build."""

import ctypes
import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import kjit
from extension_support import NVCC, build, unique, write

ONE = {"a.cpp": 'extern "C" int one() { return 1; }'}

STATICS = """
inline long &%(name)s_plain() { static long value = %(start)d; return value; }
inline long &%(name)s_guarded() { static long *value = new long(%(start)d); return *value; }
template <class T> struct %(name)s { static inline thread_local T value = %(start)d; };
extern "C" long %(function)s() {
    return ++%(name)s_plain() * 10000 + ++%(name)s_guarded() * 100 + ++%(name)s<long>::value;
}
"""


def library(folder, files, name=None, **options):
    return build(folder, files, name, is_python_module=False, **options)


def counter(folder, extension, statics, start=0, **options):
    """Gives a function that counts in three kinds of static, and returns the count if they agree."""
    source = STATICS % {"name": statics, "start": start, "function": "count"}
    count = ctypes.CDLL(library(folder, {"a.cpp": source}, extension, **options)).count
    return lambda: count() / 10101


def test_a_static_is_one_for_the_process_and_new_in_a_new_version(tmp_path):
    statics, owner, user = unique("statics"), unique("owner"), unique("user")
    first, other = counter(tmp_path, owner, statics), counter(tmp_path, user, statics)
    assert [first(), other(), first()] == [1, 2, 3]
    edited = counter(tmp_path, owner, statics, 20)
    assert [edited(), first(), other()] == [21, 4, 5]
    assert counter(tmp_path, user, statics, 20)() == 22
    assert counter(tmp_path, owner, statics)() == 6
    assert counter(tmp_path, unique("late"), statics)() == 7


def test_a_version_that_fails_to_load_leaves_the_statics_shared(tmp_path):
    statics, owner = unique("statics"), unique("owner")
    assert counter(tmp_path, owner, statics)() == 1
    with pytest.raises(ImportError, match="missing"):
        library(tmp_path, {"a.cpp": "void missing(); void f() { missing(); }"}, owner)
    assert counter(tmp_path, unique("user"), statics)() == 2


def test_a_new_version_shares_the_statics_of_a_library_that_it_links_to(tmp_path):
    statics, name = unique("statics"), unique("linked")
    write(tmp_path, {"own.cpp": STATICS % {"name": statics, "start": 0, "function": "count_there"}})
    subprocess.run(["c++", "-std=c++17", "-shared", "-fPIC", "own.cpp", "-o", "libown.so"], cwd=tmp_path, check=True)
    flags = ["-Wl,--no-as-needed", str(tmp_path / "libown.so")]
    assert [counter(tmp_path, name, statics, start, extra_ldflags=flags)() for start in (0, 20)] == [1, 2]
    assert ctypes.CDLL(tmp_path / "libown.so").count_there() == 30303


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.skipif(not torch.version.cuda, reason="the static is of PyTorch's CUDA library")
def test_every_version_sees_pytorchs_own_statics(tmp_path):
    source = """
        #include <c10/cuda/CUDAFunctions.h>
        extern "C" int mode() { return (int)c10::cuda::warning_state().get_sync_debug_mode() + %d; }
    """
    name = unique("mode")
    versions = [ctypes.CDLL(library(tmp_path, {"a.cpp": source % n}, name, with_cuda=True)) for n in (10, 20)]
    torch._C._cuda_set_sync_debug_mode(2)
    try:
        assert [version.mode() for version in versions] == [12, 22]
    finally:
        torch._C._cuda_set_sync_debug_mode(0)


def test_a_users_flags_go_to_the_default_linker(tmp_path):
    assert b"gold-version" not in Path(library(tmp_path, ONE, extra_ldflags=["-lm"])).read_bytes()


def test_the_default_linkers_variable_is_obeyed_and_is_part_of_the_key(tmp_path, monkeypatch):
    name = unique("run_path")
    for folder in ("", "/first", "/second"):
        monkeypatch.setenv("LD_RUN_PATH", folder)
        dynamic = subprocess.check_output(["readelf", "-d", library(tmp_path, ONE, name)], text=True)
        assert "".join(re.findall(r"Library r(?:un)?path: \[(.*)\]", dynamic)) == folder


def test_a_linker_that_comes_first_on_the_path_is_run(tmp_path, monkeypatch):
    library(tmp_path, ONE)
    write(tmp_path, {"bin/ld": "#!/bin/sh\necho 'the site has its own linker'; exit 1\n"})
    (tmp_path / "bin/ld").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(kjit.CompileError, match="the site has its own linker"):
        library(tmp_path, {"a.cpp": f"int {unique('not_cached')};"})


def cuobjdump():
    """The toolkit's, or Triton's."""
    triton = importlib.util.find_spec("triton")
    folders = [NVCC.parent, *([Path(triton.origin).parent / "backends/nvidia/bin"] if triton else [])]
    return shutil.which("cuobjdump", path=":".join(map(str, folders)))


@pytest.mark.skipif(not cuobjdump(), reason="there is no cuobjdump")
def test_cuobjdump_reads_the_kernels_of_every_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6")
    kernel = "__global__ void {0}(float *x) {{ *x *= 2; }} void run_{0}(float *x) {{ {0}<<<1, 1>>>(x); }}"
    path = library(tmp_path, {f"{name}.cu": kernel.format(name) for name in ("first", "second")})
    report = subprocess.check_output([cuobjdump(), "-res-usage", path], text=True)
    assert re.findall(r"arch = (\w+)|Function (\w+)", report) == [
        ("sm_86", ""),
        ("", "_Z5firstPf"),
        ("sm_86", ""),
        ("", "_Z6secondPf"),
    ]
