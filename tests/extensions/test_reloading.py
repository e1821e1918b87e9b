"""Loading an edited extension under the same name."""

import ctypes
import importlib
import os
import subprocess
import sys

import pytest
import torch

from extension_support import build, made, module_with, routes, unique, write
from kjit.cpp_extension import last_build

OPERATOR = """
#include <torch/library.h>
TORCH_LIBRARY(%s, m) { m.def("f", []() -> int64_t { return %s; }); }
"""


def operator_library(folder, space, value, name=None):
    return build(folder, {"op.cpp": OPERATOR % (space, value)}, name or space, is_python_module=False)


def test_each_version_keeps_its_own_code(tmp_path):
    name = unique("edited")
    body = "inline int &count() { static int value = %d; return value; }\nint f() { return count(); }"
    modules = [build(tmp_path, {"a.cpp": module_with(body % value)}, name) for value in (1, 2, 1)]
    assert [module.f() for module in modules] == [1, 2, 1]
    assert last_build().cache_hit
    assert importlib.import_module(name) is modules[2]
    assert modules[1].__name__ == modules[1].f.__module__ == name
    assert build(tmp_path, {"a.cpp": module_with(body % 2)}, name) is importlib.import_module(name) is modules[1]


def test_the_real_pybind11_gives_new_code_too(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    source = """
        #include <pybind11/pybind11.h>
        inline int &tally() { static int value = %d; return value; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", [] { return tally(); }); }
    """
    name = unique("pybind")
    modules = [build(tmp_path, {"a.cpp": source % value}, name) for value in (1, 2)]
    assert [module.f() for module in modules] == [1, 2]
    assert modules[1].__name__ == modules[1].__spec__.name == name
    monkeypatch.syspath_prepend(os.path.dirname(modules[1].__file__))
    assert importlib.import_module(name) is modules[1]


@pytest.mark.parametrize("route", ["lean", "full"])
def test_operators_are_replaced(tmp_path, monkeypatch, route):
    monkeypatch.setenv("KJIT_ROUTE", route)
    space = unique("replaced")
    operator_library(tmp_path, space, 1)
    held = getattr(torch.ops, space).f
    for value in (2, 1):
        operator_library(tmp_path, space, value)
        assert getattr(torch.ops, space).f() == held() == value


def test_a_failed_reload_leaves_the_old_operators(tmp_path):
    space = unique("kept")
    operator_library(tmp_path, space, 1)
    bad_schema = f'#include <torch/library.h>\nTORCH_LIBRARY({space}, m) {{ m.def("f(Nonsense x"); }}'
    with pytest.raises(RuntimeError, match="can't register the extension's operators"):
        build(tmp_path, {"op.cpp": bad_schema}, space, is_python_module=False)
    assert getattr(torch.ops, space).f() == 1


def test_a_version_script_does_not_stop_operators_being_replaced(tmp_path):
    space = unique("scripted")
    write(tmp_path, {"exports.map": "{ global: PyInit_*; local: *; };"})
    flags = [f"-Wl,--version-script={tmp_path}/exports.map", "-Wl,--gc-sections", "-s"]
    for value in (1, 2):
        build(tmp_path, {"op.cpp": OPERATOR % (space, value)}, space, is_python_module=False, extra_ldflags=flags)
        assert getattr(torch.ops, space).f() == value


def test_a_namesake_keeps_the_operators_of_another_namespace(tmp_path):
    name, first, second = unique("namesakes"), unique("first"), unique("second")
    for space, value in [(first, 1), (second, 2), (first, 3)]:
        operator_library(tmp_path, space, value, name)
    assert (getattr(torch.ops, first).f(), getattr(torch.ops, second).f()) == (3, 2)


def test_a_namesake_keeps_the_other_operators_of_a_shared_namespace(tmp_path):
    space = unique("fragments")
    for operator, value in [("f", 1), ("g", 2), ("f", 3)]:
        source = OPERATOR.replace("LIBRARY", "LIBRARY_FRAGMENT").replace('"f"', f'"{operator}"') % (space, value)
        build(tmp_path, {"op.cpp": source}, space, is_python_module=False)
    assert (getattr(torch.ops, space).f(), getattr(torch.ops, space).g()) == (3, 2)


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
def test_the_kernel_that_was_loaded_last_runs(tmp_path):
    space = unique("implemented")
    defined = torch.library.Library(space, "DEF")
    defined.define("f() -> int")
    source = OPERATOR.replace("LIBRARY(%s,", "LIBRARY_IMPL(%s, CompositeExplicitAutograd,").replace("def", "impl")
    for value in (1, 2, 1):
        build(tmp_path, {"op.cpp": source % (space, value)}, space, is_python_module=False)
        assert getattr(torch.ops, space).f() == value


def test_a_python_module_of_the_same_name_stays_itself(tmp_path, monkeypatch):
    name = unique("wrapped")
    wrapper = f"""
        from kjit.cpp_extension import load
        compiled = load(__name__, [{str(tmp_path / "a.cpp")!r}])
    """
    write(tmp_path, {"a.cpp": module_with("int f() { return 7; }"), f"python/{name}.py": wrapper})
    compiled = build(tmp_path, {"a.cpp": (tmp_path / "a.cpp").read_text()}, name)
    assert name not in sys.modules
    monkeypatch.syspath_prepend(tmp_path / "python")
    assert importlib.import_module(name).compiled is compiled and compiled.f() == 7


def test_another_extension_cannot_take_a_namespace(tmp_path):
    space = unique("taken")
    operator_library(tmp_path, space, 1)
    with pytest.raises(RuntimeError, match=f"namespace {space} is already defined"):
        operator_library(tmp_path, space, 2, name=unique("rival"))
    assert getattr(torch.ops, space).f() == 1


def test_the_exact_routes_operators_raise_rather_than_abort(tmp_path, monkeypatch):
    space = unique("stuck")
    with monkeypatch.context() as patch:
        patch.setenv("KJIT_ROUTE", "exact")
        operator_library(tmp_path, space, 1)
    with pytest.raises(RuntimeError, match="can't be replaced in this process"):
        operator_library(tmp_path, space, 2)
    assert getattr(torch.ops, space).f() == 1


KERNEL = """
#include <torch/extension.h>
__device__ int helper() { %s }
template <class T> __global__ void k(T *x) { %s }
int f(bool launch) {
    auto x = torch::zeros({1}, torch::dtype(torch::kInt).device(launch ? torch::kCUDA : torch::kCPU));
    if (launch) k<<<1, 1>>>(x.data_ptr<int>());
    return x.item<int>();
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", f); }
"""


@pytest.mark.parametrize("launch", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_an_edit_of_a_kernel_runs_nvrtc_alone(tmp_path, monkeypatch, capfd, launch):
    name = unique("kernel_edit")
    first = build(tmp_path, {"k.cu": KERNEL % ("return 1;", "*x = helper();")}, name)
    monkeypatch.setenv("KJIT_LOG", "1")
    second = build(
        tmp_path, {"k.cu": KERNEL % (f"\nreturn 2 + 0 * {launch:d};\n", "\n\nT y = helper();\n*x = y * 21;\n")}, name
    )
    assert made(capfd) == ["kernels", "extension"]
    assert (first.f(launch), second.f(launch)) == ((1, 42) if launch else (0, 0))
    assert first.__file__ != second.__file__


def test_an_edit_of_one_file_compiles_that_file(tmp_path, monkeypatch, capfd):
    files = {"a.cpp": 'int g(); extern "C" int f() { return g() + 31; }', "sub/a.cpp": "int g() { return 1; }"}
    name = unique("two_files")
    build(tmp_path, files, name, is_python_module=False)
    monkeypatch.setenv("KJIT_LOG", "1")
    path = build(tmp_path, {**files, "sub/a.cpp": "int g() { return 211; }"}, name, is_python_module=False)
    assert made(capfd) == ["object", "link", "extension"]
    assert ctypes.CDLL(path).f() == 242
    assert routes() == ["lean", "lean"]


def test_a_rebuilt_static_library_is_linked_again(tmp_path):
    name = unique("archive")
    for value in (1, 2):
        (tmp_path / "g.c").write_text(f"int g(void) {{ return {value}; }}")
        subprocess.run("cc -fPIC -c g.c && ar rcs libg.a g.o", shell=True, cwd=tmp_path, check=True)
        files = {"a.cpp": 'extern "C" int g(); extern "C" int f() { return g(); }'}
        path = build(tmp_path, files, name, extra_ldflags=[f"-L{tmp_path}", "-lg"], is_python_module=False)
        assert ctypes.CDLL(path).f() == value


def test_a_copy_names_its_own_file(tmp_path):
    name = unique("whereabouts")
    for folder in ("first", "second"):
        module = build(tmp_path / folder, {"a.cpp": module_with("std::string f() { return __FILE__; }")}, name)
        assert module.f() == str(tmp_path / folder / "a.cpp")
