"""Precompiled headers: what they hold, when they are made, and that the program is the same."""

import ctypes

import pytest

from extension_support import build, needs_clang, routes, write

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


def test_a_gcc_that_loads_no_plugin(tmp_path, monkeypatch):
    write(tmp_path, {"g++": '#!/bin/sh\ncase "$*" in *-fplugin*) exit 1;; esac\nexec c++ "$@"\n'})
    (tmp_path / "g++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "g++"))
    assert shown(tmp_path, "", extra_cflags=["-fno-strict-aliasing"]) == len("Float")
