"""Kernels that run in a runner, with their arrays copied in and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kjit._arrays import framework_of
from kjit._copies import is_array, with_views_joined
from kjit._errors import Error, LaunchError
from kjit._module import Kernel, Module
from kjit._notebook.errors import without_traceback
from kjit._runner import Buffer, Runner

_runners: dict[str, Runner] = {}  # by target; opening a GPU is slow, so all kernels share one


def _live_runner(target: str) -> Runner:
    """A fault or an interrupt ends a runner, and the next launch opens another."""
    try:
        _runners[target].synchronize()
    except (KeyError, Error):
        _runners[target] = Runner(target)
    return _runners[target]


def _copy_back(buffer: Buffer, array: Any) -> None:
    framework = framework_of(array)
    if framework:
        (array.detach() if framework == "torch" else array)[...] = buffer.read()
    else:
        buffer._copy(array, 0, False)


def _is_read_only(array: Any) -> bool:
    framework = framework_of(array)
    if framework == "numpy":
        return not array.flags.writeable
    return framework == "jax" if framework else memoryview(array).readonly


class IsolatedKernel(Kernel):
    def __init__(self, handle: Any, name: str, seconds: float, load: Callable[[Runner], Module]) -> None:
        super().__init__(handle, name, seconds)
        self._load = load
        self._loaded: tuple[Runner, Kernel] | None = None

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        return lambda *arguments: self._run(arguments, lambda kernel, *copies: kernel[configuration](*copies))

    def __call__(self, *arguments: Any, **settings: Any) -> None:
        self._run(arguments, lambda kernel, *copies: kernel(*copies, **settings))

    def _refuse_read_only_outputs(self, arguments: tuple[Any, ...]) -> None:
        for value, (name, _, kind, _, _, is_const) in zip(arguments, self._parameters, strict=False):
            if kind == "pointer" and not is_const and is_array(value) and _is_read_only(value):
                raise TypeError(f"{self.name}: the array for {name} is read-only, but it is not a pointer to const")

    def _arrays_among(self, arguments: tuple[Any, ...]) -> tuple[dict[int, Any], set[int]]:
        """All of them by id, and the ids of those that the kernel may write."""
        arrays, written = {}, set()
        for value, (_, _, kind, _, _, is_const) in zip(arguments, self._parameters, strict=False):
            if kind == "pointer" and is_array(value):
                arrays[id(value)] = value
                written |= set() if is_const else {id(value)}
        return arrays, written

    @without_traceback()
    def _run(self, arguments: tuple[Any, ...], launch: Callable[..., None]) -> None:
        self._refuse_read_only_outputs(arguments)
        arguments = tuple(with_views_joined(self, arguments))
        arrays, written = self._arrays_among(arguments)
        runner = _live_runner(self.target)
        if not self._loaded or self._loaded[0] is not runner:
            self._loaded = runner, self._load(runner)[self.name]
        buffers = {key: runner.upload(array) for key, array in arrays.items()}
        launch(self._loaded[1], *(buffers.get(id(value), value) for value in arguments))
        try:
            runner.synchronize()
        except LaunchError as error:
            raise LaunchError(f"{error}\nYour arrays are as they were.") from None
        for key in written:
            _copy_back(buffers[key], arrays[key])
