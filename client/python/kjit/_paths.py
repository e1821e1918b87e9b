"""Where kjit's programs, and this interpreter's vendor libraries, are."""

import os
import sys

# As in util/shims.h.
SHIM_MARK = "/kjit-shims-"
OUTER_CUDA_HOME = "KJIT_OUTER_CUDA_HOME"

_SIGNS = ("_rocm_sdk_core", "nvidia", "torch/version.py", "../../../conda-meta")
_found: dict[tuple[str, ...], list[str]] = {}


def package_dirs() -> list[str]:
    """The folders of sys.path that lead to a GPU compiler: in a vendor's wheels, in a ROCm PyTorch, or in conda."""
    search = tuple(sys.path)
    if search not in _found:
        _found[search] = [
            os.path.abspath(folder)
            for folder in search
            if isinstance(folder, str) and any(os.path.exists(os.path.join(folder, sign)) for sign in _SIGNS)
        ]
    return _found[search][:]


def command_line() -> str:
    """The `kjit` program: inside the package in a wheel, two folders up in a build tree."""
    package = os.path.dirname(os.path.abspath(__file__))
    prefix = package if os.path.isdir(os.path.join(package, "bin")) else os.path.dirname(os.path.dirname(package))
    return os.path.join(prefix, "bin", "kjit")


def outer_cuda_home() -> str | None:
    """CUDA_HOME, as it would be without `kjit run`."""
    home = os.environ.get("CUDA_HOME")
    return (os.environ.get(OUTER_CUDA_HOME) or None) if home and SHIM_MARK in home else home


def outer_path() -> str:
    return os.pathsep.join(folder for folder in os.get_exec_path() if SHIM_MARK not in folder)
