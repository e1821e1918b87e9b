"""Launches inside PyTorch's graphs.

A traced launch becomes the operator kjit::launch. Its tensors and numbers are that operator's arguments. All else is
constant, and goes into a recipe from which the real launch is put together again (_recipes.py).

A kernel may print or keep state in a device variable, so no launch may be dropped, merged, repeated or moved past
another. PyTorch promises that only of operators with an ordered effect, and those can't write tensors. So two of them
stand around each launch, which writes a token that the first makes and the second takes.

Dynamo traces TracedKernel and _Values, so they keep to plain Python.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import torch
from torch._higher_order_ops.effects import _EffectType, _register_effectful_op
from torch.fx.experimental import symbolic_shapes

from kjit import _module, _native, _recipes
from kjit._arrays import Strided, TensorMap

_POSITIONAL_SETTINGS = ("grid", "block", "shared", "stream")
_UNTRACEABLE = (
    "a traced launch takes tensors, Python numbers, and dicts or dataclasses of them. "
    "A graph can't follow a raw address, another library's array or a stream"
)
_KNOWS_STATIC_VALUES = hasattr(symbolic_shapes, "has_static_value")  # PyTorch 2.7 doesn't


class TracedKernel:
    """Stands for a kernel, with or without its grid, while a graph is traced."""

    def __init__(self, token: str, name: str, configuration: tuple[Any, ...] = ()) -> None:
        self._token, self._name, self._configuration = token, name, configuration

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _attribute_of_kernel(self._token, self._name, attribute)

    def __getitem__(self, configuration: tuple[Any, ...]) -> TracedKernel:
        return TracedKernel(self._token, self._name, configuration)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        settings = {_POSITIONAL_SETTINGS[place]: value for place, value in enumerate(self._configuration)}
        settings.update(keywords)
        values, is_jit_trace = _Values(), torch.jit.is_tracing()
        shape = values.take(arguments), values.take(settings)
        recipe, roles = _plan(self._token, self._name, shape, is_jit_trace)
        if not recipe or settings.get("stream") is not None:
            _launch_with_a_stream_or_a_value_that_no_graph_can_hold(self._token, self._name, arguments, settings)
        elif is_jit_trace:
            torch.ops.kjit.launch_in_jit_trace(recipe, *values.sorted_by(roles))
        else:
            token = torch.ops.kjit.before_launch(values.device)
            launch = torch.ops.kjit.launch_with_boxes if "boxed" in roles else torch.ops.kjit.launch
            launch(recipe, *values.sorted_by(roles), token)
            torch.ops.kjit.after_launch(token)


class _Values:
    """What may change from one run of a graph to the next."""

    def __init__(self) -> None:
        self.leaves: list[Any] = []
        self.device = torch.device("cpu")

    def take(self, value: Any) -> tuple[Any, ...]:
        """Gives the value's shape: nested tuples of constants."""
        if value is None or isinstance(value, (bool, bytes)):
            return "constant", value
        if isinstance(value, torch.Tensor):
            self.leaves.append(value)
            self.device = value.device if value.is_cuda else self.device
            return ("other",) if value.is_meta else ("tensor",)
        if isinstance(value, (int, torch.SymInt)):
            self.leaves.append(value)
            return ("integer",)
        if isinstance(value, (float, torch.SymFloat)):
            if not _KNOWS_STATIC_VALUES or symbolic_shapes.has_static_value(value):
                self.leaves.append(value)
                return ("real",)
            self.leaves.append(torch.ops.kjit.box(value))
            return ("boxed",)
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
        return ("other",)

    def sorted_by(self, roles: tuple[str, ...]) -> tuple[list[Any], ...]:
        """The operator's four lists."""
        lists: dict[str, list[Any]] = {"read": [], "written": [], "integer": [], "real": []}
        for place, leaf in enumerate(self.leaves):
            if roles[place] == "halves":
                lists["integer"].extend([leaf // _recipes.HALF, leaf % _recipes.HALF])
            else:
                lists["read" if roles[place] == "boxed" else roles[place]].append(leaf)
        return lists["read"], lists["written"], lists["integer"], lists["real"]


def launch_traced(kernel: _module.Kernel, configuration: Any, arguments: Any, keywords: Any) -> None:
    configure_traced(kernel, configuration or ())(*arguments, **(keywords or {}))


def configure_traced(kernel: _module.Kernel, configuration: tuple[Any, ...]) -> TracedKernel:
    _kernel_for(kernel._token, kernel._name)  # which keeps its module
    return TracedKernel(kernel._token, kernel._name, configuration)


def _is_tracing() -> bool:
    """Other dispatch modes, such as one that counts FLOPs, only watch the operators run."""
    modes = torch._C._TorchDispatchModeKey
    return bool(
        torch.jit.is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)
        or any(torch._C._get_dispatch_mode(key) for key in (modes.PROXY, modes.FAKE, modes.FUNCTIONAL))
    )


# These two break Dynamo's graph. With fullgraph=True, the name is what its error shows.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _launch_with_a_stream_or_a_value_that_no_graph_can_hold(
    token: str, name: str, arguments: Any, settings: Any
) -> None:
    if _is_tracing():
        raise TypeError(f"{name}: {_UNTRACEABLE}")
    _native.call_untraced(_kernel_for(token, name), arguments, settings)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _attribute_of_kernel(token: str, name: str, attribute: str) -> Any:
    return getattr(_kernel_for(token, name), attribute)


# A graph may outlive every other use of its kernels, so they are kept for good.
@functools.cache
def _kernel_for(token: str, name: str) -> _module.Kernel:
    return _module.Kernel(_module.handle_with(token), name, 0)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _plan(token: str, name: str, shape: Any, is_jit_trace: bool) -> tuple[str, tuple[str, ...]]:
    return _recipes.write(_kernel_for(token, name), shape, sizes_are_tensors=is_jit_trace)


def _launch(recipe: str, read: Any, written: Any, integers: Any, reals: Any, token: Any = None) -> None:
    kernel, arguments, settings = _recipes.follow(recipe, read, written, integers, reals)
    _native.call_untraced(_kernel_for(*kernel), arguments, settings)


def _box(value: Any) -> torch.Tensor:
    """PyTorch compiles anew for each value of a float input that meets anything but tensor arithmetic. That arithmetic
    rounds integers to 32-bit floats, though, so a float that comes from sizes alone is stored as it is."""
    symbols = value.node.expr.free_symbols if isinstance(value, torch.SymFloat) else ()
    if all(symbol.is_integer for symbol in symbols):
        return torch.scalar_tensor(value, dtype=torch.float64, device="cpu")
    return torch.ones((), dtype=torch.float64, device="cpu").mul(value)


def _new_token(device: torch.device) -> torch.Tensor:
    return torch.empty(1, dtype=torch.uint8, device=device)


def _nothing(*arguments: Any) -> None:
    pass


def _define(schema: str, function: Any, fake: Any, **options: Any) -> Any:
    name = _library.define(schema, **options)
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kjit::{name}", fake, lib=_library)
    return getattr(torch.ops.kjit, name).default


_library = torch.library.Library("kjit", "FRAGMENT")
_register_effectful_op(_define("before_launch(Device device) -> Tensor", _new_token, _new_token), _EffectType.ORDERED)
_register_effectful_op(_define("after_launch(Tensor token) -> ()", _nothing, _nothing), _EffectType.ORDERED)
_library.impl(_library.define("box(Scalar value) -> Tensor"), _box, "CompositeImplicitAutograd")

_LAUNCH = "(str recipe, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, float[] reals, Tensor(b!) token) -> ()"
_KEEPS_STRIDES = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
_define(f"launch{_LAUNCH}", _launch, _nothing, tags=[_KEEPS_STRIDES])
# The host reads a box, so a CUDA graph would replay the value that it had at the capture.
_UNCAPTURED = getattr(torch.Tag, "cudagraph_unsafe", _KEEPS_STRIDES)
_define(f"launch_with_boxes{_LAUNCH}", _launch, _nothing, tags=[*{_KEEPS_STRIDES, _UNCAPTURED}])
# TorchScript has no effects. It leaves an operator in its place only if told nothing of what that writes.
_define(
    "launch_in_jit_trace(str recipe, Tensor[] read, Tensor[] written, int[] integers, float[] reals) -> ()",
    _launch,
    _nothing,
    alias_analysis="CONSERVATIVE",
)
