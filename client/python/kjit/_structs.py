"""What the extension module asks about the Python values that stand for structs."""

from __future__ import annotations

import ctypes
import dataclasses
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from kjit import _native
from kjit._arrays import is_a, type_of_number
from kjit._errors import Error

Leaf = tuple[int, int, str]  # a number's offset, size and element type

_fitting: weakref.WeakKeyDictionary[_native.Module, set[tuple[str, Any]]] = weakref.WeakKeyDictionary()


def members_of(value: Any) -> list[tuple[str, Any]] | tuple[Any, ...]:
    """A list of members by name, or a tuple of them in order."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if isinstance(value, complex):
        return value.real, value.imag
    if isinstance(value, (tuple, list)):
        return tuple(value)
    raise TypeError("a struct is passed as a dict, a dataclass, a ctypes structure or a NumPy record")


def elements_of(value: Any, count: int, of_numbers: bool) -> list[Any]:
    """An array member's elements. Rows of a deeper one are joined."""
    if of_numbers and is_a(value, "numpy", "ndarray"):
        value = value.tolist()
    if not isinstance(value, (list, tuple, ctypes.Array, bytes)):
        raise TypeError(f"it takes a list of {count}")
    elements: list[Any] = list(value)
    row = (list, tuple) if of_numbers else list
    while elements and (of_numbers or len(elements) < count) and all(isinstance(each, row) for each in elements):
        elements = [element for each in elements for element in each]
    return elements


def _numpy_leaves(dtype: Any, offset: int) -> Iterator[Leaf]:
    if dtype.fields:
        for field, start, *_ in dtype.fields.values():
            yield from _numpy_leaves(field, offset + start)
    elif dtype.subdtype:
        for start in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from _numpy_leaves(dtype.base, offset + start)
    elif dtype.kind == "c":
        half = dtype.itemsize // 2
        yield from ((offset + start, half, f"float{8 * half}") for start in (0, half))
    elif dtype.kind in "fiu" or dtype.name == "bfloat16":
        yield offset, dtype.itemsize, dtype.name if dtype.isnative else f"big-endian {dtype.name}"


def _ctypes_leaves(kind: Any, offset: int) -> Iterator[Leaf]:
    if issubclass(kind, ctypes.Structure):
        for owner in kind.__mro__:
            for name, field, *bits in vars(owner).get("_fields_", ()):
                yield from () if bits else _ctypes_leaves(field, offset + getattr(kind, name).offset)
    elif issubclass(kind, ctypes.Array):
        for index in range(kind._length_):
            yield from _ctypes_leaves(kind._type_, offset + index * ctypes.sizeof(kind._type_))
    elif issubclass(kind, ctypes._SimpleCData) and kind._type_ in "fdhilqHILQ":
        yield offset, ctypes.sizeof(kind), type_of_number(kind())


def _given_leaves(value: Any) -> Iterator[Leaf]:
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray"):
        return _numpy_leaves(sys.modules["numpy"].dtype((value.dtype, (value.size,))), 0)
    if isinstance(value, (ctypes.Structure, ctypes.Union, ctypes.Array, ctypes._SimpleCData)):
        return _ctypes_leaves(type(value), 0)
    view = memoryview(value)
    element = {"f": "float", "d": "float", "e": "float"}.get(view.format, "int" if view.format in "hHiIlLqQ" else "")
    size = view.itemsize
    return ((start, size, f"{element}{8 * size}") for start in range(0, view.nbytes if element else 0, size))


def _wanted_leaves(module: _native.Module, struct: str, offset: int, path: str) -> Iterator[tuple[Leaf, str]]:
    for name, spelling, kind, dtype, size, _, start, count in module.members(struct):
        for place in range(offset + start, offset + start + size * (count or 1), size or 1):
            if kind == "struct":
                yield from _wanted_leaves(module, spelling, place, f"{path}{name}.")
            else:
                yield (place, size, "uint64" if kind == "pointer" else dtype or ""), path + name


def _fits(given: Leaf, wanted: Leaf) -> bool:
    """Integers may differ in sign, and may hold the bits of a 16-bit float, which ctypes lacks."""
    are_bits = given[2].startswith(("int", "uint")) and ("int" in wanted[2] or wanted[1] == 2)
    return given[:2] == wanted[:2] and (given[2] == wanted[2] or are_bits)


def check_elements(module: _native.Module, struct: str, value: Any) -> None:
    """Refuses a typed value whose numbers are not the struct's. Single bytes, given or wanted, count as raw memory."""
    known, question = _fitting.setdefault(module, set()), (struct, getattr(value, "dtype", type(value)))
    if question in known:
        return
    given = [leaf for leaf in _given_leaves(value) if leaf[1] > 1]
    try:
        wanted = list(_wanted_leaves(module, struct, 0, "")) if given else []
    except Error:  # the compiler can't be asked, and the size has been checked
        wanted = []
    at_byte: dict[int, list[tuple[Leaf, str]]] = {}
    for member in wanted:
        for byte in range(member[0][0], member[0][0] + member[0][1]):
            at_byte.setdefault(byte, []).append(member)
    for leaf in given:
        met = [member for byte in range(leaf[0], leaf[0] + leaf[1]) for member in at_byte.get(byte, ())]
        if any(other[1] > 1 for other, _ in met) and not any(_fits(leaf, other) for other, _ in met):
            (offset, _, dtype), name = met[0]
            raise TypeError(f"it has {leaf[2]} at byte {leaf[0]}, where {name} is {dtype} at byte {offset}")
    if not isinstance(value, memoryview) and not hasattr(value, "typecode"):  # their types don't tell their elements
        known.add(question)
