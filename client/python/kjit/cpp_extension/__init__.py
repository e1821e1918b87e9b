"""torch.utils.cpp_extension, built by kjit. See docs/extensions.md."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from kjit.cpp_extension._daemon import last_build
from kjit.cpp_extension._jit import _jit_compile, build, build_inline, load, load_inline
from kjit.cpp_extension._record import Build, BuiltFile

if TYPE_CHECKING:
    from torch.utils.cpp_extension import include_paths, library_paths

    from kjit.cpp_extension._extensions import CppExtension, CUDAExtension
    from kjit.cpp_extension._setuptools import BuildExtension

_HOMES = {
    "BuildExtension": "kjit.cpp_extension._setuptools",
    "CppExtension": "kjit.cpp_extension._extensions",
    "CUDAExtension": "kjit.cpp_extension._extensions",
}

__all__ = [
    "Build",
    "BuildExtension",
    "BuiltFile",
    "CUDAExtension",
    "CppExtension",
    "build",
    "build_inline",
    "include_paths",
    "last_build",
    "library_paths",
    "load",
    "load_inline",
    "patch_torch",
]


def _needs_no_ninja() -> None:
    """DeepSpeed asks for ninja before it calls load()."""


def patch_torch() -> None:
    """Has torch.utils.cpp_extension's load, load_inline and BuildExtension use kjit from now on."""
    theirs = importlib.import_module("torch.utils.cpp_extension")
    vars(theirs).setdefault("_BuildExtensionBeforeKjit", theirs.BuildExtension)
    vars(theirs).update(load=load, load_inline=load_inline, BuildExtension=__getattr__("BuildExtension"))
    vars(theirs).update(_jit_compile=_jit_compile, verify_ninja_availability=_needs_no_ninja)


def __getattr__(name: str) -> Any:
    """Every other name is PyTorch's own. These need setuptools, which a load should not wait for."""
    if name.startswith("__"):
        raise AttributeError(name)
    home = _HOMES.get(name, "torch.utils.cpp_extension")
    return getattr(importlib.import_module(home), name)
