"""CppExtension and CUDAExtension. In the usual cases they give what PyTorch's do, without importing it."""

from __future__ import annotations

import importlib
import os
import shutil
from typing import Any

from setuptools import Extension

from kjit._paths import outer_cuda_home, outer_path
from kjit.cpp_extension._installation import torch_root, torch_version

CUDA_LIBRARIES = ["cudart", "c10_cuda", "torch_cuda"]
TORCH_LIBRARIES = ["c10", "torch", "torch_cpu", "torch_python"]


def _extension(
    name: str, sources: list[str], args: tuple[Any, ...], options: dict[str, Any], cuda: str | None
) -> Extension:
    include = f"{torch_root()}/include"
    added = {
        "include_dirs": [include, f"{include}/torch/csrc/api/include"],
        "library_dirs": [f"{torch_root()}/lib"],
        "libraries": TORCH_LIBRARIES[: -1 if options.get("py_limited_api") else None],
    }
    if cuda:
        added["include_dirs"] += [] if cuda == "/usr" else [f"{cuda}/include"]
        added["library_dirs"] += [f"{cuda}/lib64" if os.path.exists(f"{cuda}/lib64") else f"{cuda}/lib"]
        added["libraries"] += CUDA_LIBRARIES
    lists = {key: [*options.get(key, ()), *items] for key, items in added.items()}
    return Extension(name, sources, *args, **{**options, **lists, "language": "c++"})


def _is_laid_out_as_a_wheel() -> bool:
    """conda's PyTorch, for one, has its headers elsewhere, and only it knows where."""
    return os.path.isfile(f"{torch_root()}/include/torch/extension.h")


def _from_pytorch(kind: str, *args: Any, **kwargs: Any) -> Extension:
    extension: Extension = getattr(importlib.import_module("torch.utils.cpp_extension"), kind)(*args, **kwargs)
    return extension


def CppExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Extension:
    """A setuptools Extension with PyTorch's headers and libraries."""
    if not _is_laid_out_as_a_wheel():
        return _from_pytorch("CppExtension", name, sources, *args, **kwargs)
    return _extension(name, sources, args, kwargs, None)


def CUDAExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Extension:
    """A setuptools Extension with those of PyTorch and CUDA."""
    has_more_folders = any(map(os.environ.get, ("CUDNN_HOME", "CUDNN_PATH", "CUDA_INC_PATH")))
    links_device_code = kwargs.get("dlink") or kwargs.get("dlink_libraries")
    if has_more_folders or links_device_code or torch_version().hip or not _is_laid_out_as_a_wheel():
        return _from_pytorch("CUDAExtension", name, sources, *args, **kwargs)
    nvcc = shutil.which("nvcc", path=outer_path()) or "/usr/local/cuda/bin/nvcc"
    home = outer_cuda_home() or os.environ.get("CUDA_PATH") or os.path.dirname(os.path.dirname(nvcc))
    return _extension(name, sources, args, kwargs, home)
