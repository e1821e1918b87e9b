"""GPU kernels from source to running. See docs/python.md."""

from __future__ import annotations

import sys

from kjit._arrays import Strided, TensorMap, strided
from kjit._errors import BuildTimeoutError, CompileError, Diagnostic, Error, LaunchError
from kjit._module import Kernel, Module, compile, tensor_map
from kjit._native import VERSION as __version__

TYPE_CHECKING = False  # importing typing would take longer than importing kjit
if TYPE_CHECKING:
    from typing import Any

    from kjit._bench import bench
    from kjit._runner import Buffer, Event, Runner
    from kjit._tune import tune
    from kjit.cpp_extension import patch_torch

# Imported on first use.
_HOMES = {
    "Buffer": "kjit._runner",
    "Event": "kjit._runner",
    "Runner": "kjit._runner",
    "bench": "kjit._bench",
    "cpp_extension": "kjit.cpp_extension",
    "load_ipython_extension": "kjit._notebook.magics",
    "patch_torch": "kjit.cpp_extension",
    "tune": "kjit._tune",
}

__all__ = [
    "Buffer",
    "BuildTimeoutError",
    "CompileError",
    "Diagnostic",
    "Error",
    "Event",
    "Kernel",
    "LaunchError",
    "Module",
    "Runner",
    "Strided",
    "TensorMap",
    "__version__",
    "bench",
    "compile",
    "patch_torch",
    "strided",
    "tensor_map",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kjit' has no attribute {name!r}")
    __import__(_HOMES[name])
    return globals().get(name) or getattr(sys.modules[_HOMES[name]], name)


def __dir__() -> list[str]:
    return __all__
