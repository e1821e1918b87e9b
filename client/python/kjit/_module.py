"""Compiling, modules and kernels."""

from __future__ import annotations

import os
import sys
import time
from _weakref import ref  # importing weakref would take longer than importing kjit

from kjit import _native
from kjit._arrays import TensorMap, Traced
from kjit._errors import CompileError, NotFoundError
from kjit._paths import package_dirs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from kjit._runner import Buffer

    Source = str | os.PathLike[str]
    Words = str | Iterable[str] | None
    Folders = Source | Iterable[Source] | None


# A traced graph can hold only constants, so it names a module by a token.
_handles: dict[str, ref[_native.Module]] = {}
_serial_numbers = iter(range(sys.maxsize))
_tokens: dict[int, str] = {}


def _token_for(handle: _native.Module) -> str:
    place = id(handle)
    if place not in _tokens:
        token = _tokens[place] = f"{handle.key[:16]}.{next(_serial_numbers)}"
        _handles[token] = ref(handle, lambda _, handles=_handles, tokens=_tokens: handles.pop(tokens.pop(place)))  # type: ignore[misc]
    return _tokens[place]


def handle_with(token: str) -> _native.Module:
    handle = _handles[token]() if token in _handles else None
    if handle is None:
        raise NotFoundError("this graph launches a kernel of a module that this process no longer has, or never had")
    return handle


def _has_torch_compiler() -> bool:
    return hasattr(sys.modules.get("torch"), "compiler")


# What torch.compiler.assume_constant_result does, without importing PyTorch. Dynamo would else walk all of sys.modules,
# and fail if that grew meanwhile, as it does when Dynamo looks at one of CuPy's lazy modules.
_has_torch_compiler._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _is_compiling() -> bool:
    if not _has_torch_compiler():
        return False
    import torch

    return bool(torch.compiler.is_dynamo_compiling())


def _traced(token: str, name: str) -> Any:
    from kjit._torch import TracedKernel

    return TracedKernel(token, name)


def reduced(saved: bytes) -> tuple[Callable[[bytes], _native.Module], tuple[bytes]]:
    return _native.restore, (saved,)


class Listing(str):
    """Text that a notebook shows as it is, not quoted."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self)


class Kernel(_native.Kernel):
    """Launch it as `kernel[grid, block, shared_bytes](...)` or `kernel(..., grid=, block=, shared=, stream=)`.

    Both also take `cluster=`, `cooperative=` and `dependent=`. A template's instance is deduced from the arguments.
    """

    __module__ = "kjit"
    source: str | None = None  # the text of the notebook's cell that made it

    def __init__(self, handle: _native.Module, name: str, seconds: float) -> None:
        self._handle = handle
        self._seconds = seconds  # that compiling took, or the cache hit
        self._token, self._name = _token_for(handle), name

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._handle, self._name, self._seconds)

    @property
    def writes(self) -> list[str]:
        """The parameters that point to memory which it may write."""
        return [name for name, _, kind, _, _, is_const in self._parameters if kind == "pointer" and not is_const]

    @property
    def target(self) -> str:
        return self._handle.target

    @property
    def signature(self) -> str:
        parameters = ", ".join(f"{spelling} {name}".strip() for name, spelling, *_ in self._parameters)
        overloaded = self.name.endswith(")")
        return f"{self.name[: self.name.rindex('(')] if overloaded else self.name}({parameters})"

    @property
    def ptx(self) -> str:
        return Listing(self._ptx())

    @property
    def sass(self) -> str:
        """Or, off NVIDIA, the target's own machine code."""
        return Listing(self._sass(package_dirs()))

    @property
    def resources(self) -> dict[str, float | None]:
        """Registers, spills, shared memory and occupancy. A figure that the target doesn't have is None."""
        return {name: None if figure < 0 else figure for name, figure in self._resources.items()}

    def _repr_html_(self) -> str:
        from kjit._display import card

        return card(self)

    def __repr__(self) -> str:
        return f"<kjit.Kernel {self.signature} for {self.target}>"


# What torch.compile sees of the calls that are made in C. None has the plain two parameters for which Python would call
# it in place of the C slot.
def _call_kernel(self: Kernel, *arguments: Any, **keywords: Any) -> Any:
    if _is_compiling():
        return _traced(self._token, self._name)(*arguments, **keywords)
    return _native.Kernel.__call__(self, *arguments, **keywords)


def _configure_kernel(self: Kernel, *configuration: Any) -> Any:
    if _is_compiling():
        return _traced(self._token, self._name)[configuration[0]]
    return _native.Kernel.__getitem__(self, *configuration)


def _call_launcher(self: Any, *arguments: Any, **keywords: Any) -> Any:
    if _is_compiling():
        return _traced(self._kernel._token, self._kernel._name)[self._configuration](*arguments, **keywords)
    return _launcher_slot(self, *arguments, **keywords)


_launcher_slot = _native.Launcher.__call__
_native.show_method(Kernel, "__call__", _call_kernel)
_native.show_method(Kernel, "__getitem__", _configure_kernel)
_native.show_method(_native.Launcher, "__call__", _call_launcher)


class Module:
    """A compiled source. Its kernels are attributes and items: `module.add`, `module["scale<float>"]`."""

    __module__ = "kjit"

    def __init__(self, handle: _native.Module, seconds: float) -> None:
        self._handle = handle
        self._seconds = seconds
        self._found: dict[str, Kernel] = {}
        self._token = _token_for(handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._handle, self._seconds)

    @property
    def cache_hit(self) -> bool:
        return self._handle.cache_hit

    @property
    def key(self) -> str:
        return self._handle.key

    @property
    def target(self) -> str:
        return self._handle.target

    @property
    def binary(self) -> bytes:
        return self._handle.binary

    @property
    def log(self) -> str:
        return self._handle.log

    @property
    def kernels(self) -> list[str]:
        """The kernels' names."""
        return self._handle.kernels

    def variable(self, name: str) -> Buffer:
        """A `__device__` or `__constant__` variable."""
        from kjit._runner import Buffer

        return Buffer(self._handle.variable(name))

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._found:
            if _is_compiling():
                return _traced(self._token, name)  # type: ignore[no-any-return]
            self._found[name] = Kernel(self._handle, name, self._seconds)
        return self._found[name]

    def __getattr__(self, name: str) -> Kernel:
        if _is_compiling():
            return self[name]
        if "_found" not in self.__dict__:  # as when it is being copied
            raise AttributeError(name)
        try:
            kernel = self.__dict__[name] = self[name]
        except NotFoundError as error:
            raise AttributeError(str(error)) from None
        return kernel

    __iter__ = None  # or Python would iterate by __getitem__

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *filter(str.isidentifier, self.kernels + self._handle.templates)})

    def __repr__(self) -> str:
        names = self.kernels or [f"{name}<...>" for name in self._handle.templates]
        return f"<kjit.Module for {self.target}: {', '.join(names) or 'no kernels'}>"


def as_list(items: Folders) -> list[str]:
    """One string or path stands for a list of one."""
    if isinstance(items, (str, os.PathLike)):
        return [os.fspath(items)]
    return [os.fspath(item) for item in items or ()]


def build(
    runner: _native.Runner | None,
    source: Source,
    kernels: Words,
    flags: Words,
    include_dirs: Folders,
    target: str | None,
    name: str | None,
) -> Module:
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"a source is text or a pathlib.Path, not {type(source).__name__}")
    text, path = (source, None) if isinstance(source, str) else (None, os.fspath(source))
    if text and "\0" in text:
        raise CompileError("the source holds a NUL character, so it is not text")
    lists = as_list(kernels), as_list(flags), as_list(include_dirs), package_dirs()
    start = time.perf_counter()
    handle = _native.compile(runner, text, path, name, target, *lists)
    return Module(handle, time.perf_counter() - start)


def compile(
    source: Source,
    kernels: Words = None,
    flags: Words = (),
    include_dirs: Folders = (),
    target: str | None = None,
    name: str | None = None,
) -> Module:
    """Compiles text, or the file at a `pathlib.Path`, or finds it in the cache.

    `kernels` names template instances to build now, rather than on first use. `flags` are nvcc's. `name` is what
    diagnostics call the source. No GPU is initialised until the first launch.
    """
    return build(None, source, kernels, flags, include_dirs, target, name)


def tensor_map(array: Any, box: int | Sequence[int], swizzle: int | None = 0) -> TensorMap:
    """Describes an array or a runner's buffer for a `CUtensorMap` parameter.

    `box` is the tile that one copy moves, in the order of the array's shape. `swizzle` is 0, 32, 64 or 128 bytes.
    """
    sides, swizzle = tuple(box) if isinstance(box, (tuple, list)) else (box,), swizzle or 0
    if _is_compiling():
        return TensorMap(array, sides, swizzle, None)
    try:
        shape = array._shape if isinstance(array, _native.Buffer) else ()  # type: ignore[attr-defined]
        return TensorMap(array, sides, swizzle, _native.encode_tensor_map(array, shape, sides, swizzle))
    except Traced:
        return TensorMap(array, sides, swizzle, None)
