"""Launches inside PyTorch's graphs.

A traced launch becomes the operator kjit::launch. Its tensors and numbers are that operator's arguments, sorted by
whether the kernel may write them. All else is constant, and goes into a recipe from which the real launch is put
together again. Dynamo traces the functions of the first half, so they keep to plain Python.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import torch

from kjit import _module, _native
from kjit._arrays import Strided, TensorMap

_POSITIONAL_SETTINGS = ("grid", "block", "shared", "stream")
_UNTRACEABLE = "a traced launch takes tensors, Python numbers, and dicts or dataclasses of them, and no stream"


class TracedKernel:
    """Stands for a kernel, with or without its grid, while a graph is traced."""

    def __init__(self, token: str, name: str, configuration: tuple[Any, ...] = (), is_fake: bool = False) -> None:
        self._token, self._name, self._configuration, self._is_fake = token, name, configuration, is_fake

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _attribute_of_kernel(self._token, self._name, attribute)

    def __getitem__(self, configuration: tuple[Any, ...]) -> TracedKernel:
        return TracedKernel(self._token, self._name, configuration)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        settings = {_POSITIONAL_SETTINGS[place]: value for place, value in enumerate(self._configuration)}
        settings.update(keywords)
        values = _Values()
        shape = values.take(arguments), values.take(settings)
        if not values.fit_a_graph or settings.get("stream") is not None:
            if self._is_fake:
                raise TypeError(f"{self._name}: {_UNTRACEABLE}")
            _launch_with_a_stream_or_a_value_that_no_graph_can_hold(self._token, self._name, arguments, settings)
            return
        recipe, is_written = _plan(self._token, self._name, shape)
        read = [tensor for place, tensor in enumerate(values.tensors) if not is_written[place]]
        written = [tensor for place, tensor in enumerate(values.tensors) if is_written[place]]
        torch.ops.kjit.launch(recipe, read, written, values.integers, values.reals)


class _Values:
    """What may change from one run of a graph to the next."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.integers: list[Any] = []
        self.reals: list[Any] = []
        self.fit_a_graph = True

    def take(self, value: Any) -> tuple[Any, ...]:
        """Gives the value's shape: nested tuples of constants."""
        if value is None or isinstance(value, (bool, bytes)):
            return "constant", value
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return ("tensor",)
        if isinstance(value, (int, torch.SymInt)):
            self.integers.append(value)
            return ("integer",)
        if isinstance(value, (float, torch.SymFloat)):
            self.reals.append(value)
            return ("real",)
        if isinstance(value, Strided):
            return "strided", self.take(value.array)
        if isinstance(value, TensorMap):
            return "tensor map", self.take(value.array), self.take(value.box), value.swizzle
        if isinstance(value, dict):
            return "dict", tuple([(name, self.take(member)) for name, member in value.items()])
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self.take({name: getattr(value, name) for name in value._fields})
        if isinstance(value, (tuple, list)):
            return "list" if isinstance(value, list) else "tuple", tuple([self.take(item) for item in value])
        if dataclasses.is_dataclass(value):
            return self.take({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        self.fit_a_graph = False
        return ()


def launch_faked(kernel: _module.Kernel, configuration: Any, arguments: Any, keywords: Any) -> None:
    configure_faked(kernel, configuration or ())(*arguments, **(keywords or {}))


def configure_faked(kernel: _module.Kernel, configuration: tuple[Any, ...]) -> TracedKernel:
    return TracedKernel(kernel._token, kernel._name, configuration, is_fake=True)


# These two break the graph. With fullgraph=True, the name is what Dynamo's error shows.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _launch_with_a_stream_or_a_value_that_no_graph_can_hold(
    token: str, name: str, arguments: Any, settings: Any
) -> None:
    _kernel_for(token, name)(*arguments, **settings)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _attribute_of_kernel(token: str, name: str, attribute: str) -> Any:
    return getattr(_kernel_for(token, name), attribute)


# A graph may outlive every other use of its kernels, so they are kept for good.
@functools.cache
def _kernel_for(token: str, name: str) -> _module.Kernel:
    return _module.Kernel(_module.handle_with(token), name, 0)


def _writes(handle: _native.Module, shape: Any, parameter: tuple[Any, ...] | None) -> Iterator[bool]:
    """For each tensor in a value, whether the kernel may write it. Where the parameter is not known, it may."""
    kind = shape[0]
    if kind == "tensor":
        yield not (parameter and parameter[2] == "pointer" and parameter[5])
    elif kind in ("strided", "tensor map"):
        yield from _writes(handle, shape[1], parameter)
    elif kind == "dict":
        is_known = parameter and parameter[2] == "struct"
        members = {member[0]: member for member in handle.members(parameter[1])} if parameter and is_known else {}
        for name, member in shape[1]:
            yield from _writes(handle, member, members.get(name))
    elif kind in ("list", "tuple"):
        for item in shape[1]:
            yield from _writes(handle, item, parameter if parameter and parameter[2] == "pointer" else None)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _plan(token: str, name: str, shape: Any) -> tuple[str, tuple[bool, ...]]:
    kernel, (_, arguments) = _kernel_for(token, name), shape[0]
    if len(arguments) != len(kernel._parameters):
        raise TypeError(f"{kernel.signature} takes {len(kernel._parameters)} arguments, not {len(arguments)}")
    pairs = zip(arguments, kernel._parameters, strict=True)
    is_written = tuple(written for pair in pairs for written in _writes(kernel._handle, *pair))
    return repr((token, name, shape, is_written)), is_written


def _rebuild(shape: Any, values: dict[str, Iterator[Any]]) -> Any:
    kind = shape[0]
    if kind in values:
        return next(values[kind])
    if kind == "dict":
        return {name: _rebuild(member, values) for name, member in shape[1]}
    if kind in ("list", "tuple"):
        items = [_rebuild(item, values) for item in shape[1]]
        return items if kind == "list" else tuple(items)
    if kind == "tensor map":
        return _module.tensor_map(_rebuild(shape[1], values), _rebuild(shape[2], values), shape[3])
    return Strided(_rebuild(shape[1], values)) if kind == "strided" else shape[1]


_read_recipe = functools.cache(ast.literal_eval)


def _launch(recipe: str, read: list[Any], written: list[Any], integers: list[int], reals: list[float]) -> None:
    token, name, (arguments, settings), is_written = _read_recipe(recipe)
    tensors = iter(read), iter(written)
    values = {"tensor": (next(tensors[each]) for each in is_written), "integer": iter(integers), "real": iter(reals)}
    _kernel_for(token, name)(*_rebuild(arguments, values), **_rebuild(settings, values))


_library = torch.library.Library("kjit", "FRAGMENT")
_library.define(
    "launch(str recipe, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, float[] reals) -> ()",
    tags=[getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)],
)
_library.impl("launch", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("kjit::launch", lambda *arguments: None, lib=_library)
torch.fx.node.has_side_effect(torch.ops.kjit.launch.default)  # it may print, or write only a device variable
