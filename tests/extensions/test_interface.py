"""PyTorch's arguments, return values and variables."""

import ctypes
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.utils.cpp_extension as theirs

import kjit
import kjit.cpp_extension as ours
from extension_support import NVCC, build, made, module_with, needs_clang, needs_nvcc, unique, write
from kjit.cpp_extension import last_build, load, load_inline

PLAIN = {"plain.cpp": 'extern "C" int f() { return VALUE; }'}
KERNEL = {"k.cu": '__global__ void k(int *x) { *x = 1; }\nextern "C" void run(int *x) { k<<<1, 1>>>(x); }'}


def called(path):
    return ctypes.CDLL(path).f()


def logging_wrapper(folder, program):
    script = folder / f"logging-{Path(program).name}"
    script.write_text(f'#!/bin/sh\necho "$@" >> "{folder}/calls"\nexec {program} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("name", ["load", "load_inline", "_jit_compile"])
def test_signatures_are_pytorchs(name):
    def shape(function):
        return [(parameter.name, parameter.default) for parameter in inspect.signature(function).parameters.values()]

    assert getattr(theirs, name) is not getattr(ours, name)
    expected = shape(getattr(theirs, name))
    if name == "load_inline" and "gil_not_used" not in dict(expected):  # later releases have it
        expected.append(("gil_not_used", False))
    if name != "_jit_compile":
        expected.append(("lazy", None))
    assert shape(getattr(ours, name)) == expected


def test_pytorchs_other_names_are_there():
    for name in [*theirs.__all__, "CUDA_HOME", "ROCM_HOME", "COMMON_NVCC_FLAGS", "_get_build_directory"]:
        assert hasattr(ours, name)
    assert ours.include_paths() == theirs.include_paths()


@pytest.mark.parametrize(
    ("functions", "docstring"), [("twice", "twice"), (["twice"], "twice"), ({"twice": 'Says "é"\\\n'}, 'Says "é"\\')]
)
def test_functions(functions, docstring):
    sources = ["int twice(int x);", "int twice(int x) { return 2 * x; }"]
    module = load_inline(unique("functions"), sources, functions=functions)
    assert module.twice(4) == 8
    assert module.twice.__doc__.strip().endswith(docstring)
    assert len(sources) == 2
    assert importlib.import_module(module.__name__) is module


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="list or dict"):
        load_inline("x", "", functions=3)
    with pytest.raises(ValueError, match="mutually exclusive"):
        load("x", "x.cpp", is_standalone=True)
    with pytest.raises(RuntimeError, match=r"can't read .*absent\.cpp"):
        load("x", tmp_path / "absent.cpp")
    with pytest.raises(RuntimeError, match="can't be an extension's name"):
        build(tmp_path, PLAIN, name="../x")
    with pytest.raises(RuntimeError, match="can't split the flags"):
        build(tmp_path, PLAIN, extra_cflags=['-DX="'])
    with pytest.raises(RuntimeError, match="with_cuda is False"):
        build(tmp_path, KERNEL, with_cuda=False)


@pytest.mark.parametrize("handled", [True, False])
def test_error_handling(handled, recwarn):
    source = 'void f() { TORCH_WARN("look"); TORCH_CHECK_INDEX(false, "far"); } void g() { TORCH_WARN("look"); }'
    module = load_inline(unique("handling"), source, functions=["f", "g"], with_pytorch_error_handling=handled)
    module.g()
    assert len(recwarn) == int(handled)
    with pytest.raises(IndexError, match="far"):
        module.f()


def test_no_implicit_headers():
    source = '#ifdef TORCH_CHECK\n#error included\n#endif\nextern "C" int f() { return 3; }'
    assert called(load_inline(unique("bare"), source, no_implicit_headers=True, is_python_module=False)) == 3
    with pytest.raises(RuntimeError, match=r"main\.cpp:2: .*included"):
        load_inline(unique("bare"), source, is_python_module=False)


def test_flags_are_split_as_a_shell_would(tmp_path):
    flags = ["", "-O1 -DUNUSED", "'-DVALUE=sizeof(\"a b\")'"]
    assert called(build(tmp_path, PLAIN, extra_cflags=flags, extra_ldflags=[""], is_python_module=False)) == 4


def test_the_build_directory_holds_the_library(tmp_path):
    folder = tmp_path / "out" / "é dir"
    write(tmp_path, {"out/include/value.h": "#define VALUE 7"})
    files = {"plain.cpp": "#include <value.h>\n" + PLAIN["plain.cpp"]}
    options = {"extra_cflags": ["-I../include"], "build_directory": folder, "is_python_module": False}
    path = build(tmp_path, files, "placed", **options)
    assert Path(path).parent == folder
    assert called(path) == 7
    assert (folder / "placed.so").samefile(path)
    assert os.path.realpath(path) in torch.ops.loaded_libraries


def test_a_new_extensions_dir_still_hits(tmp_path, monkeypatch):
    name, source = unique("harness"), 'int f(int x) { TORCH_CHECK(x, "zero"); return x; }'
    for number, folder in enumerate(["first", "second"]):
        monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / folder))
        load_inline(name, source, functions="f")
        assert last_build().cache_hit == bool(number)
        assert (
            Path(last_build().path).parent == Path(theirs._get_build_directory(name, False)) == tmp_path / folder / name
        )


def test_standalone(tmp_path):
    source = "#include <ATen/ATen.h>\n#include <iostream>\nint main() { std::cout << at::ones({3}).sum().item<int>(); }"
    path = build(tmp_path, {"main.cpp": source}, is_python_module=False, is_standalone=True)
    assert subprocess.run([path], capture_output=True, text=True, check=True).stdout == "3"


def test_with_cuda_gives_cpp_sources_the_runtime(tmp_path):
    body = "#include <cuda_runtime.h>\nint f() { int version = 0; cudaRuntimeGetVersion(&version); return version; }"
    version = build(tmp_path, {"a.cpp": module_with(body)}, with_cuda=True).f()
    assert version // 1000 == int(torch.version.cuda.partition(".")[0])


def test_verbose_gives_routes_and_warnings(tmp_path, capfd):
    files = {"a.cpp": "#warning mind the gap\n" + PLAIN["plain.cpp"]}
    build(tmp_path, files, extra_cflags=["-DVALUE=1"], verbose=True, is_python_module=False)
    shown = capfd.readouterr().err
    assert f"{tmp_path}/a.cpp: lean" in shown
    assert "mind the gap" in shown


def test_cxx_and_max_jobs(tmp_path, monkeypatch):
    script = tmp_path / "one-at-a-time"
    script.write_text(f'#!/bin/sh\ncase "$*" in *" -c "*) mkdir {tmp_path}/busy || exit 1;; *) exec c++ "$@";; esac\n')
    script.write_text(
        script.read_text() + f'sleep 0.2; echo >> {tmp_path}/calls; rmdir {tmp_path}/busy; exec c++ "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    monkeypatch.setenv("MAX_JOBS", "1")
    build(tmp_path, {f"{name}.cpp": f"int {name};" for name in "abc"}, is_python_module=False)
    assert (tmp_path / "calls").read_text() == "\n" * 3


@needs_nvcc
def test_pytorch_nvcc_gets_pytorchs_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTORCH_NVCC", str(logging_wrapper(tmp_path, NVCC)))
    monkeypatch.setenv("CC", "gcc")
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ampere 9.0")
    build(tmp_path, KERNEL, "commanded", extra_cuda_cflags=["-Xptxas -O3"], is_python_module=False)

    arguments = ([str(tmp_path / "k.cu")], [], ["-Xptxas -O3"], [], [], [], True, False, False)
    theirs._write_ninja_file_to_build_library(str(tmp_path / "build.ninja"), "commanded", *arguments)
    rules = (tmp_path / "build.ninja").read_text().splitlines()
    expected = next(line for line in rules if line.startswith("cuda_cflags = ")).replace("'", "").split()[2:]
    given = re.split(" -MD | -c ", (tmp_path / "calls").read_text().splitlines()[-1])[0].split()
    given, expected = (
        [os.path.realpath(word) if word[0] == "/" else word for word in each] for each in (given, expected)
    )
    assert sorted(given) == sorted(expected)


def test_an_unknown_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0;fast")
    with pytest.raises(RuntimeError, match=r"Unknown CUDA arch \(fast\)"):
        build(tmp_path, KERNEL, is_python_module=False)


def test_edits_to_pytorchs_nvcc_flags_count(tmp_path, monkeypatch):
    monkeypatch.setattr(theirs, "COMMON_NVCC_FLAGS", [*theirs.COMMON_NVCC_FLAGS, "-DVALUE=9"])
    assert called(build(tmp_path, {"a.cu": PLAIN["plain.cpp"]}, is_python_module=False)) == 9


SCRIPT = """
import multiprocessing, sys
def child():
    from torch.utils.cpp_extension import load_inline
    return load_inline("patched", "int f() { return 5; }", functions="f").f(), load_inline.__module__
if __name__ == "__main__":
    assert "torch" not in sys.modules
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(child), sys.argv[1:])
    sys.exit(3)
"""


def test_kjit_run_patches_a_script_and_its_children(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = ["kjit", "run", tmp_path / "script.py", "--json", "a b"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "KJIT_PYTHON": sys.executable})
    assert done.stdout == "(5, 'kjit.cpp_extension._jit') ['--json', 'a b']\n", done.stderr
    assert done.returncode == 3


def test_patch_torch(monkeypatch):
    for name in ("load", "load_inline", "BuildExtension", "_jit_compile", "verify_ninja_availability"):
        monkeypatch.setattr(theirs, name, getattr(theirs, name))
    kjit.patch_torch()
    assert (theirs.load, theirs.load_inline, theirs.BuildExtension) == (load, load_inline, ours.BuildExtension)


def test_after_warm_a_build_compiles_only_its_own_files(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_PYTHON", sys.executable)
    assert "seconds" in json.loads(subprocess.run(["kjit", "warm", "--json"], capture_output=True, check=True).stdout)
    monkeypatch.setenv("KJIT_LOG", "1")
    build(tmp_path, {"a.cpp": module_with("auto f() { return torch::ones({8765}); }")}, extra_cflags=["-O3"])
    assert made(capfd) == ["object", "link", "extension"]
    build(tmp_path, {"b.cpp": module_with("struct Warm {};", 'py::class_<Warm>(m, "Warm", py::module_local());')})
    assert made(capfd) == ["object", "link", "extension"]


@pytest.mark.slow
@needs_nvcc
@needs_clang
def test_warm_covers_nvccs_host_compiler_too(tmp_path, fresh_cache, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_PYTHON", sys.executable)
    monkeypatch.setenv("CXX", "clang++")
    monkeypatch.setenv("CC", "gcc")
    subprocess.run(["kjit", "warm"], capture_output=True, check=True)
    monkeypatch.setenv("KJIT_LOG", "1")
    build(tmp_path, {"a.cu": module_with("auto f() { return torch::ones({8765}); }")})
    kinds = set(made(capfd))
    assert "object" in kinds
    assert not kinds & {"headers", "index"}
