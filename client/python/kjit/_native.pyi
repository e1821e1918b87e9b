from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex, TypeAlias, final

_Extent: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Configuration: TypeAlias = tuple[_Extent, _Extent] | tuple[_Extent, _Extent, int] | tuple[_Extent, _Extent, int, Any]

VERSION: str

def find_statics(library: int, extensions: set[int], /) -> list[int]:
    """The addresses of the names of a library's own unique symbols. Libraries are given by their load addresses."""

def flip_statics(names: list[int], /) -> None:
    """Hides those symbols from the dynamic linker, or shows them again."""

def request(header: str, /) -> str: ...
def restore(saved: bytes, /) -> Module: ...
def show_method(kind: type, name: str, function: Callable[..., Any], /) -> None: ...
def call_untraced(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any], /) -> Any: ...
def locate_array(array: Any, /) -> tuple[int, int, int, bool]: ...  # lowest address, bytes, element type, has gaps
def encode_tensor_map(array: Any, shape: tuple[int, ...], box: tuple[Any, ...], swizzle: int, /) -> bytes: ...
def compile(
    runner: Runner | None,
    text: str | None,
    path: str | None,
    name: str | None,
    target: str | None,
    kernels: list[str],
    flags: list[str],
    include_dirs: list[str],
    package_dirs: list[str],
    /,
) -> Module: ...

@final
class Module:
    key: str
    target: str
    log: str
    cache_hit: bool
    binary: bytes
    kernels: list[str]
    templates: list[str]
    # as a kernel's parameters, and then offset and count
    def members(self, struct: str, /) -> list[tuple[str, str, str, str | None, int, bool, int, int]]: ...
    def variable(self, name: str, /) -> Buffer: ...

class Kernel:
    name: str
    cache_hit: bool
    cooperative: bool
    _parameters: list[tuple[str, str, str, str | None, int, bool]]  # name, type, kind, element type, size, is const
    _resources: dict[str, float]
    def __new__(cls, module: Module, name: str, /, *rest: Any) -> Self: ...
    def _ptx(self) -> str: ...
    def _sass(self, package_dirs: list[str], /) -> str: ...
    def __getitem__(self, configuration: _Configuration, /) -> Callable[..., None]: ...
    def __call__(
        self,
        *arguments: Any,
        grid: _Extent = ...,
        block: _Extent = ...,
        shared: int = 0,
        stream: Any = None,
        cluster: _Extent | None = None,
        cooperative: bool | None = None,
        dependent: bool = False,
    ) -> Any: ...

@final
class Launcher:
    def __call__(
        self, *arguments: Any, cluster: _Extent | None = None, cooperative: bool | None = None, dependent: bool = False
    ) -> None: ...

class Buffer:
    nbytes: int
    address: int
    def __new__(cls, buffer: Buffer, extra: Any = None, /) -> Self: ...
    def _copy(self, array: Any, offset: int, to_device: bool, /) -> None: ...

@final
class Runner:
    target: str
    pid: int
    def __new__(cls, target: str | None, /) -> Self: ...
    def close(self) -> None: ...
    def synchronize(self) -> None: ...
    def alloc(self, size: int, /) -> Buffer: ...
    def upload(self, array: Any, /) -> Buffer: ...
    def record(self) -> int: ...
    def elapsed(self, start: int, end: int, /) -> float: ...
    def free_event(self, event: int, /) -> None: ...
