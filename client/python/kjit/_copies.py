"""Copies between any framework's arrays and host memory, for runners."""

from __future__ import annotations

import array as stdlib_array
import ctypes
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from kjit import _native
from kjit._arrays import framework_of, is_a

# Given a function that fills host memory, makes an array of some remembered type, shape and device.
Maker = Callable[[Callable[[Any], None]], Any]


def to_host(array: Any) -> Any:
    """The array itself if it is contiguous host memory, or else such a copy."""
    framework = framework_of(array)
    if framework == "torch":
        return array.detach().cpu().resolve_conj().resolve_neg().contiguous()
    if framework or is_a(array, "numpy", "generic"):
        host = sys.modules["numpy"].ascontiguousarray(array.get() if framework == "cupy" else array)
        if host.dtype.hasobject:
            raise TypeError("an array of Python objects can't be copied to a device")
        return host
    try:
        memoryview(array)
    except TypeError:
        raise TypeError(f"only an array can be copied to a device, not {type(array).__name__}") from None
    return array


def is_array(value: object) -> bool:
    """Whether `to_host` takes it for a pointer parameter."""
    return bool(framework_of(value)) or isinstance(
        value, (bytes, bytearray, memoryview, stdlib_array.array, ctypes.Array)
    )


def with_views_joined(kernel: _native.Kernel, arguments: Sequence[Any]) -> list[Any]:
    """Arrays are copied one by one, so a write to one would not show in another view of its memory. Views of the very
    same elements are replaced by one of them, and any other overlap with an output is refused."""
    joined, names, outputs, places = list(arguments), {}, set(), {}
    for at, (value, (name, _, kind, _, _, is_const)) in enumerate(zip(arguments, kernel._parameters, strict=False)):
        if kind == "pointer" and is_array(value):
            names[at], places[at] = name or f"argument {at + 1}", _native.locate_array(value)
            outputs |= set() if is_const else {at}
    for output, other in itertools.product(sorted(outputs), places):
        (start, size, _, has_gaps), (other_start, other_size, *_) = places[output], places[other]
        if joined[other] is joined[output] or max(start, other_start) >= min(start + size, other_start + other_size):
            continue
        if has_gaps or places[output] != places[other]:
            raise TypeError(
                f"{kernel.name}: {names[output]} and {names[other]} overlap in memory, and their copies in a runner "
                "would not. Pass the same array for both, or arrays that are apart"
            )
        joined[other] = joined[output]
    return joined


def is_on_gpu(value: Any) -> bool:
    framework = framework_of(value)
    if framework == "torch":
        return bool(value.is_cuda)
    return framework == "cupy" or (framework == "jax" and any(device.platform != "cpu" for device in value.devices()))


def maker_like(array: Any) -> Maker:
    """Remembers what the array is like, but not its contents."""
    framework = framework_of(array)
    blank: Callable[[], Any]
    finish: Callable[[Any], Any] = _itself
    if framework == "torch":
        shape, dtype, device = array.shape, array.dtype, array.device
        blank, finish = lambda: sys.modules["torch"].empty(shape, dtype=dtype, device="cpu"), lambda t: t.to(device)
    elif framework or hasattr(array, "dtype"):
        shape, dtype = array.shape, array.dtype
        blank = lambda: sys.modules["numpy"].empty(shape, dtype)  # noqa: E731
        if framework in ("cupy", "jax"):
            finish = sys.modules["cupy" if framework == "cupy" else "jax.numpy"].asarray
    elif isinstance(array, stdlib_array.array):
        code, length = array.typecode, len(array)
        blank = lambda: stdlib_array.array(code, [0]) * length  # noqa: E731
    elif isinstance(array, (ctypes.Array, ctypes.Structure, ctypes._SimpleCData)):
        blank = type(array)
    else:
        return maker_of_bytes(memoryview(array).nbytes, bytearray if isinstance(array, bytearray) else bytes)
    return _maker(blank, finish)


def maker_of_bytes(size: int, kind: Callable[[bytearray], Any] = bytes) -> Maker:
    return _maker(lambda: bytearray(size), kind)


def _itself(value: Any) -> Any:
    return value


def _maker(blank: Callable[[], Any], finish: Callable[[Any], Any]) -> Maker:
    def make(fill: Callable[[Any], None]) -> Any:
        host = blank()
        fill(host)
        return finish(host)

    return make
