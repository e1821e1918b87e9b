"""On a ROCm build of PyTorch, its own loader supplies the flags and translates the sources."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from torch.utils import cpp_extension as theirs
from torch.utils.hipify import hipify_python

from kjit._errors import Error


def _for_the_gpu(folders: Callable[..., list[str]]) -> list[str]:
    return [folder for folder in folders("cuda") if folder not in folders()]


def describe_rocm() -> dict[str, Any]:
    """The loader has found ROCm, be it in AMD's wheels or on the system, and knows its layout."""
    rocm: dict[str, Any] = {"host_flags": theirs.COMMON_HIP_FLAGS}
    if theirs.ROCM_HOME:
        hipcc = getattr(theirs, "_get_hipcc_path", lambda: os.path.join(theirs.ROCM_HOME, "bin", "hipcc"))
        rocm["hipcc"] = hipcc()
        rocm["include_dirs"] = _for_the_gpu(theirs.include_paths)
        rocm["library_dirs"] = _for_the_gpu(theirs.library_paths)
    return {
        "rocm_home": theirs.ROCM_HOME or "/opt/rocm",
        "device_flags": [*theirs.COMMON_HIP_FLAGS, *theirs.COMMON_HIPCC_FLAGS],
        "rocm": rocm,
    }


def hipify(paths: list[str], include_dirs: list[str], build_dir: str, verbose: bool) -> list[str]:
    """The sources to compile in place of these. As with PyTorch, they are written beside the originals."""
    if not theirs.ROCM_HOME:
        raise Error("ROCm was not found: set ROCM_HOME")
    results = hipify_python.hipify(
        project_directory=build_dir,
        output_directory=build_dir,
        header_include_dirs=include_dirs,
        extra_files=paths,
        ignores=[os.path.join(theirs.ROCM_HOME, "*"), os.path.join(theirs._TORCH_PATH, "*")],
        show_detailed=verbose,
        show_progress=verbose,
        is_pytorch_extension=True,
    )
    return [(results[path].hipified_path if path in results else None) or path for path in paths]
