"""Runners, whose process of the daemon holds the device, and buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kjit import _native
from kjit._copies import Maker, maker_like, maker_of_bytes, to_host
from kjit._module import Module, build

if TYPE_CHECKING:
    from kjit._module import Folders, Source, Words


class Buffer(_native.Buffer):
    """Memory in a runner, or a module's device variable. It is freed with its last reference."""

    __module__ = "kjit"
    _shape: tuple[int, ...] = ()  # of the array that was uploaded

    def __init__(self, handle: _native.Buffer, maker: Maker | None = None) -> None:
        self._maker = maker or maker_of_bytes(self.nbytes)

    def read(self, like: Any = None, offset: int = 0) -> Any:
        """Waits for earlier launches. Gives a new array like `like`, or like the one uploaded, or else bytes."""
        make = self._maker if like is None else maker_like(like)
        return make(lambda host: self._copy(host, offset, False))

    def write(self, array: Any, offset: int = 0) -> None:
        """Waits for earlier launches, then copies the array's bytes to `offset`, which counts bytes."""
        self._copy(to_host(array), offset, True)

    def __repr__(self) -> str:
        return f"<kjit.Buffer of {self.nbytes} bytes>"


class Event:
    """A point among a runner's launches."""

    __module__ = "kjit"

    def __init__(self, runner: _native.Runner, handle: int) -> None:
        self._runner, self._handle = runner, handle

    def __del__(self) -> None:
        self._runner.free_event(self._handle)


class Runner:
    """Launches kernels in a process of their own, so that a fault ends the runner and nothing else."""

    __module__ = "kjit"

    def __init__(self, target: str | None = None) -> None:
        self._handle = _native.Runner(target)

    @property
    def target(self) -> str:
        return self._handle.target

    @property
    def pid(self) -> int:
        return self._handle.pid

    def load(
        self,
        source: Source,
        kernels: Words = None,
        flags: Words = (),
        include_dirs: Folders = (),
        target: str | None = None,
        name: str | None = None,
    ) -> Module:
        """Like `kjit.compile`. The module's kernels launch in this runner, on its buffers."""
        return build(self._handle, source, kernels, flags, include_dirs, target, name)

    def upload(self, array: Any) -> Buffer:
        """A copy of the array, whose element type launches check."""
        buffer = Buffer(self._handle.upload(to_host(array)), maker_like(array))
        buffer._shape = tuple(array.shape if hasattr(array, "shape") else memoryview(array).shape or ())
        return buffer

    def alloc(self, nbytes: int) -> Buffer:
        """Zeroed memory, which any pointer parameter takes."""
        return Buffer(self._handle.alloc(nbytes))

    def synchronize(self) -> None:
        """Waits for all launches, and raises the failure of one."""
        self._handle.synchronize()

    def record(self) -> Event:
        return Event(self._handle, self._handle.record())

    def elapsed(self, start: Event, end: Event) -> float:
        """Waits for both events, and gives the milliseconds between them."""
        if not (start._runner is end._runner is self._handle):
            raise TypeError("the events belong to another runner")
        return self._handle.elapsed(start._handle, end._handle)

    def close(self) -> None:
        """Ends the runner's process, with all that it holds."""
        self._handle.close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<kjit.Runner for {self.target}, process {self.pid}>"
