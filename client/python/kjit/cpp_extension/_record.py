"""The record of a build, which is all that another process needs to load it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kjit._errors import Diagnostic, Error

if TYPE_CHECKING:
    from kjit.cpp_extension._kernels import BuiltKernel


@dataclass(frozen=True)
class BuiltFile:
    """How one source was built. `reason` is "FILE:LINE: why it missed the quickest way", and empty if it did not.

    `device_compiler` is "nvrtc", "nvcc", "hipcc", or empty for a file with no device code. `warnings` are of
    what PyTorch would refuse, such as a missing include. `lazy` says that its kernels are compiled at their first use.

    `stages` has the processor seconds of each stage, such as "cicc", and `seconds` is their sum. `waited` is the time
    for which it only waited, for a core or for set-up. A cache hit has none of them.
    """

    path: str
    route: str
    reason: str
    device_compiler: str = ""
    warnings: tuple[Diagnostic, ...] = ()
    lazy: bool = False
    seconds: float = field(default=0.0, compare=False)
    stages: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    waited: float = field(default=0.0, repr=False, compare=False)


@dataclass(frozen=True)
class Build:
    """One build. `path` is the library, and `seconds` leaves out importing it.

    `digest` is a hash of the library. `namespaces` are those of its TORCH_LIBRARY blocks, and `operator_hooks` is the
    place in it of the functions that register them. `origin` is what it takes to get the file back.
    """

    name: str
    path: str
    cache_hit: bool
    seconds: float
    files: tuple[BuiltFile, ...]
    digest: str = field(default="", repr=False)
    namespaces: tuple[dict[str, Any], ...] = field(default=(), repr=False, compare=False)
    is_python_module: bool = field(default=True, repr=False)
    is_standalone: bool = field(default=False, repr=False)
    operator_hooks: int = field(default=0, repr=False)
    origin: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def kernels(self) -> tuple[BuiltKernel, ...]:
        """Each kernel, for each architecture. It may run ptxas, and it compiles those that a lazy build has left."""
        from kjit.cpp_extension._kernels import list_kernels

        if any(file.device_compiler == "hipcc" for file in self.files):
            raise Error(
                f"kjit can inspect only NVIDIA's kernels in an extension; for ROCm's, run roc-obj on {self.path}"
            )
        return list_kernels(self.origin)

    def load(self) -> Any:
        """Imports PyTorch and the library. Returns what load() would: the module, or else the path."""
        from kjit.cpp_extension._importing import import_library

        if not os.path.exists(self.path):
            self._restore()
        return self.path if self.is_standalone else import_library(self)

    def _restore(self) -> None:
        from kjit.cpp_extension._daemon import restore

        restore(self)
