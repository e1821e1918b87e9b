"""Precompiled headers: what they hold, when they are made, and that the program is the same."""

import ctypes
import json
import os
import subprocess
import time

import pytest
import torch

from extension_support import build, made, needs_clang, routes, write

# The core's own checks print a ScalarType through the template c10::detail::_str.
SHOW_TYPE = """
#include <ATen/core/Tensor.h>
%s
extern "C" long shown() { return c10::str("", c10::kFloat).size(); }
"""
OVERLOAD = 'namespace c10 { inline std::ostream &_str(std::ostream &out, const ScalarType &) { return out << "?"; } }'
SPECIALISATION = """template <>
inline std::ostream &c10::detail::_str<>(std::ostream &out, const c10::ScalarType &) { return out << "??"; }"""


def shown(folder, declaration, **options):
    source = f"// {folder}\nint unique = {hash(folder) % 10**9};" + SHOW_TYPE % declaration
    length = ctypes.CDLL(build(folder, {"a.cpp": source}, is_python_module=False, **options)).shown()
    assert routes() == ["lean"]
    return length


@pytest.mark.parametrize(
    ("declaration", "right", "compiles"),
    [
        ("", len("Float"), 1),
        (OVERLOAD, 1, 1),
        (SPECIALISATION, 2, 1),
        (f"C10_EXPAND_MSVC_WORKAROUND({SPECIALISATION})", 2, 2),  # only the compiler sees it, and refuses at first
    ],
    ids=["nothing", "overload", "specialisation", "hidden specialisation"],
)
def test_a_template_that_the_core_uses_sees_later_declarations(
    tmp_path, monkeypatch, capfd, declaration, right, compiles
):
    monkeypatch.setenv("KJIT_LOG", "1")
    assert shown(tmp_path, declaration) == right
    assert capfd.readouterr().err.count("/host.cpp -o ") == compiles


@needs_clang
def test_and_so_does_one_of_clangs(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    assert shown(tmp_path, OVERLOAD) == 1


# Empties PyTorch's core, so that it takes no time, and notes each use of the header. %s runs before one is made.
HOLLOW_COMPILER = r"""#!/bin/sh
for word; do case $word in */core.h) core=$word;; esac; done
[ -z "$core" ] && exec c++ "$@"
echo "namespace at::cuda {}" > "$core"
case "$*" in
*c++-header*) %s; c++ "$@" && truncate -s +${PADDING:-0} "$core.gch" && echo made >> "$0.log";;
*) if [ -e "$core.gch" ]; then echo precompiled; else echo text; fi >> "$0.log"; exec c++ "$@";;
esac
"""


def compiler_from(folder, text, monkeypatch):
    write(folder, {"g++": text})
    (folder / "g++").chmod(0o755)
    monkeypatch.setenv("CXX", str(folder / "g++"))


def build_hollow(folder, number, flag):
    source = f'#include <ATen/core/Tensor.h>\nextern "C" int f() {{ return {number}; }}'
    library = build(folder, {"a.cpp": source}, is_python_module=False, extra_cflags=[flag])
    assert (ctypes.CDLL(library).f(), routes()) == (number, ["lean"])


def headers():
    return json.loads(subprocess.check_output(["kjit", "cache", "ls", "--kind", "headers", "--json"]))["entries"]


def test_a_first_build_reads_text_and_the_header_is_made_afterwards(tmp_path, monkeypatch, fresh_cache):
    compiler_from(tmp_path, HOLLOW_COMPILER % 'until [ -e "$0.go" ]; do sleep 0.05; done', monkeypatch)
    build_hollow(tmp_path, 1, "-O2")
    (tmp_path / "g++.go").touch()
    deadline = time.monotonic() + 300  # it has the lowest priority
    while not headers():
        assert time.monotonic() < deadline
        time.sleep(0.2)
    build_hollow(tmp_path, 2, "-O2")
    assert (tmp_path / "g++.log").read_text().split() == ["text", "made", "precompiled"]


@pytest.mark.skipif(os.nice(0) == 19, reason="the background can't be told by its priority")
def test_sets_of_flags_keep_their_headers_though_the_background_never_gets_on(
    tmp_path, monkeypatch, fresh_cache, capfd
):
    compiler_from(tmp_path, HOLLOW_COMPILER % '[ "$(nice)" != 19 ] || sleep 600', monkeypatch)
    monkeypatch.setenv("PADDING", "160M")
    monkeypatch.setenv("KJIT_LOG", "1")
    for turn in range(4):
        for flag in ("-fwrapv", "-fno-plt", "-funroll-loops"):
            build_hollow(tmp_path, turn, flag)
    uses = ["text"] * 6 + ["made", "precompiled"] * 3 + ["precompiled"] * 3
    assert (tmp_path / "g++.log").read_text().split() == uses
    assert made(capfd).count("index") == 1  # these flags leave the headers' text as it is


def test_a_gcc_that_loads_no_plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_JOBS", "1")  # so that no header is made afterwards
    compiler_from(tmp_path, '#!/bin/sh\ncase "$*" in *-fplugin*) exit 1;; esac\nexec c++ "$@"\n', monkeypatch)
    assert shown(tmp_path, "") == len("Float")


THREADS = """
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
%s
extern "C" int count() { int n = 0; %s return n; }
"""
PARALLEL = '_Pragma("omp parallel num_threads(3) reduction(+:n)") n++;'


@pytest.mark.parametrize(
    ("before", "body", "count"),
    [
        ("", "n = 1;", 1),
        ("", PARALLEL, 3),
        ("#include <parallel/par_loop.h>", "n = 3;", 3),
        ("", "at::parallel_for(0, 1, 1, [&](long, long) { n = 3; });", 3),
    ],
    ids=["unused", "pragma", "installed header", "PyTorch's header"],
)
def test_only_a_file_with_no_use_for_openmp_is_compiled_without(tmp_path, monkeypatch, capfd, before, body, count):
    monkeypatch.setenv("KJIT_LOG", "1")
    monkeypatch.setenv("KJIT_JOBS", "1")
    flags = {"extra_cflags": ["-fopenmp", "-DAT_PARALLEL_OPENMP"], "extra_ldflags": ["-fopenmp"]}
    library = build(tmp_path, {"a.cpp": THREADS % (before, body)}, is_python_module=False, **flags)
    assert (ctypes.CDLL(library).count(), routes()) == (count, ["lean"])
    (command,) = (line for line in capfd.readouterr().err.splitlines() if "/host.cpp -o " in line)
    assert ("-fopenmp" in command) == (count == 3)


MUCH_OF_PYBIND11 = """
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/operators.h>
#include <torch/extension.h>

enum class Side { left, right };
struct Refusal : std::runtime_error { using std::runtime_error::runtime_error; };
struct Shape {
    virtual ~Shape() = default;
    virtual int corners() const { return 0; }
    bool operator==(const Shape &other) const { return corners() == other.corners(); }
    std::vector<int> marks{1, 2};
};
struct InPython : Shape { int corners() const override { PYBIND11_OVERRIDE(int, Shape, corners); } };
py::object from_the_other_file();

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    py::enum_<Side>(m, "Side", py::module_local()).value("left", Side::left).value("right", Side::right);
    py::register_local_exception<Refusal>(m, "Refusal");
    py::class_<Shape, InPython, std::shared_ptr<Shape>>(m, "Shape", py::module_local(), py::dynamic_attr())
        .def(py::init())
        .def(py::self == py::self)
        .def("__iter__", [](Shape &s) { return py::make_iterator(s.marks); }, py::keep_alive<0, 1>());
    m.def("corners", [](const Shape &shape) { py::gil_scoped_release released; return shape.corners(); });
    m.def("refuse", [] { throw Refusal("no"); });
    m.def("apply", [](std::function<torch::Tensor(torch::Tensor)> f, torch::Tensor x) { return f(x); });
    m.def("total", [](py::array_t<double> a, py::kwargs more) { return a.at(0) + a.at(1) + py::len(more); });
    m.def("other", from_the_other_file);
}
"""
OTHER_FILE = """
#include <torch/extension.h>
enum class Side { left, right };
py::object from_the_other_file() { return py::make_tuple(Side::right, py::str("{}!").format(7)); }
"""


@pytest.mark.parametrize("flags", ["-O0", "-DNDEBUG -fwrapv"])
def test_pybind11s_own_code_comes_from_one_prebuilt_object(tmp_path, monkeypatch, flags):
    """The second file finds the first's enumeration only if pybind11's statics are one for the library."""
    monkeypatch.setenv("KJIT_JOBS", "1")  # so that no header is made afterwards
    module = build(tmp_path, {"a.cpp": MUCH_OF_PYBIND11, "b.cpp": OTHER_FILE}, extra_cflags=flags.split())
    assert routes() == ["lean", "lean"]
    square = type("Square", (module.Shape,), {"corners": lambda self: 4})()
    assert (module.corners(square), list(square), square == module.Shape()) == (4, [1, 2], False)
    assert module.other() == (module.Side.right, "7!")
    assert (module.apply(torch.neg, torch.ones(1)).item(), module.total([1, 2], a=0)) == (-1, 4)
    with pytest.raises(module.Refusal, match="no"):
        module.refuse()
    with pytest.raises(TypeError, match="incompatible function arguments"):
        module.corners(1)
    objects = json.loads(subprocess.check_output(["kjit", "cache", "ls", "--kind", "object", "--json"]))["entries"]
    assert (
        next(entry["bytes"] for entry in objects if entry["name"] == "b.cpp") < 400_000
    )  # that code alone is over 1 MB
