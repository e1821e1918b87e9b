"""The installed PyTorch, described without importing it: that takes far longer than a rebuild does."""

from __future__ import annotations

import functools
import importlib.util
import os
import runpy
import sys
from types import SimpleNamespace
from typing import Any

from kjit._paths import outer_cuda_home


@functools.cache
def torch_root() -> str:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'torch'", name="torch")
    return os.path.realpath(os.path.dirname(spec.origin))


@functools.cache
def _version_on_disk() -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(f"{torch_root()}/version.py"))


def torch_version() -> Any:
    """torch.version, or its like."""
    return sys.modules.get("torch.version") or _version_on_disk()


def describe_torch() -> dict[str, Any]:
    """Which PyTorch it is. The daemon asks that one for its paths and flags, once, in a process of its own."""
    version = torch_version()
    has_cuda = version.cuda is not None and version.hip is None
    description = {"root": torch_root(), "version": version.__version__, "has_cuda": has_cuda}
    description["search_path"] = [os.path.abspath(folder) for folder in sys.path if isinstance(folder, str)]
    if version.hip:
        from kjit.cpp_extension._rocm import describe_rocm

        description.update(describe_rocm())
    elif "torch.utils.cpp_extension" in sys.modules:  # programs change these
        theirs = sys.modules["torch.utils.cpp_extension"]
        description["device_flags"] = theirs.COMMON_NVCC_FLAGS
        if theirs.CUDA_HOME and outer_cuda_home() is None:
            description["cuda_home"] = os.fspath(theirs.CUDA_HOME)
    return description


def gpus_in_use() -> list[str]:
    """Empty unless CUDA has been started: starting it here would break a later fork."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized() or torch_version().hip:
        return []
    capabilities = {cuda.get_device_capability(device) for device in range(cuda.device_count())}
    return [f"sm_{major}{minor}" for major, minor in sorted(capabilities)]
