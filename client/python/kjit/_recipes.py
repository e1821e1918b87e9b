"""How to put a launch together from the flat lists that a PyTorch operator takes.

A recipe is the text of nested tuples, which give the shape of the arguments. Each leaf names its role:

    read, written   a tensor, by whether the kernel may write it
    integer, real   a number
    halves          an integer that may not fit in a signed 64 bits, as its quotient and remainder by HALF
    boxed           a number in a tensor, which is among those read
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kjit._arrays import Strided
from kjit._module import Kernel, tensor_map

HALF = 1 << 32

Shape = tuple[Any, ...]
Parameter = tuple[Any, ...]  # as in Kernel._parameters
Lists = dict[str, Iterator[Any]]  # by role

_SIZE: Parameter = ("", "int", "scalar", "int32", 4, False)
_UNKNOWN: Parameter = ("", "", None, None, 0, False)
_TENSOR_MAP = "CUtensorMap_st"


class _Untraceable(Exception):
    pass


class _Roles:
    """Gives each leaf of a shape its role, from the parameter that it is for."""

    def __init__(self, kernel: Kernel, sizes_are_tensors: bool) -> None:
        self._members, self._sizes_are_tensors = kernel._handle.members, sizes_are_tensors
        self.in_order: list[str] = []

    def _may_hold_address(self, parameter: Parameter) -> bool:
        _, spelling, kind, dtype, *_ = parameter
        if kind == "struct" and spelling != _TENSOR_MAP:
            return any(self._may_hold_address(member) for member in self._members(spelling))
        return kind != "scalar" or not dtype

    def _of_leaf(self, leaf: str, parameter: Parameter) -> str:
        _, spelling, kind, dtype, _, is_const, *_ = parameter
        if leaf == "integer":
            return "integer" if dtype and "int" in dtype and dtype != "uint64" else "halves"
        if leaf != "tensor":
            return leaf
        if kind == "scalar" and self._sizes_are_tensors:
            return "boxed"
        if spelling.count("*") > 1:  # a table of addresses
            raise _Untraceable
        return "read" if kind == "pointer" and is_const else "written"

    def assign(self, shape: Shape, parameter: Parameter) -> Shape:
        form, is_struct = shape[0], parameter[2] == "struct"
        if form == "other":
            raise _Untraceable
        if form == "constant":
            if isinstance(shape[1], bytes) and parameter[2] != "pointer" and self._may_hold_address(parameter):
                raise _Untraceable
            return shape
        if form == "strided":
            return form, self.assign(shape[1], parameter)
        if form == "tensor map":
            return form, self.assign(shape[1], _UNKNOWN), self.assign(shape[2], _SIZE), shape[3]
        if form == "dict":
            members = {member[0]: member for member in self._members(parameter[1])} if is_struct else {}
            return form, tuple((name, self.assign(item, members.get(name, _UNKNOWN))) for name, item in shape[1])
        if form in ("list", "tuple"):
            return form, tuple(self.assign(item, _UNKNOWN if is_struct else parameter) for item in shape[1])
        self.in_order.append(self._of_leaf(form, parameter))
        return (self.in_order[-1],)


def write(kernel: Kernel, shape: Shape, sizes_are_tensors: bool) -> tuple[str, tuple[str, ...]]:
    """Gives the recipe, and its leaves' roles in order. Both are empty for a launch that no graph can hold."""
    (_, arguments), (_, settings) = shape
    if len(arguments) != len(kernel._parameters):
        raise TypeError(f"{kernel.signature} takes {len(kernel._parameters)} arguments, not {len(arguments)}")
    roles = _Roles(kernel, sizes_are_tensors)
    try:
        arguments = tuple(map(roles.assign, arguments, kernel._parameters))
        settings = tuple((name, roles.assign(setting, _SIZE)) for name, setting in settings)
    except _Untraceable:
        return "", ()
    return repr(((kernel._token, kernel._name), ("tuple", arguments), ("dict", settings))), tuple(roles.in_order)


def _builder(shape: Shape) -> Callable[[Lists], Any]:
    form = shape[0]
    if form == "constant":
        return lambda lists: shape[1]
    if form == "halves":
        return lambda lists: next(lists["integer"]) * HALF + next(lists["integer"])
    if form == "boxed":
        return lambda lists: next(lists["read"]).item()
    if form == "strided":
        array = _builder(shape[1])
        return lambda lists: Strided(array(lists))
    if form == "tensor map":
        array, box = _builder(shape[1]), _builder(shape[2])
        return lambda lists: tensor_map(array(lists), box(lists), shape[3])
    if form == "dict":
        members = [(name, _builder(member)) for name, member in shape[1]]
        return lambda lists: {name: member(lists) for name, member in members}
    if form in ("list", "tuple"):
        items, kind = [_builder(item) for item in shape[1]], list if form == "list" else tuple
        return lambda lists: kind([item(lists) for item in items])
    return lambda lists: next(lists[form])


@functools.cache
def _read(recipe: str) -> tuple[tuple[str, str], Callable[[Lists], Any], Callable[[Lists], Any]]:
    kernel, arguments, settings = ast.literal_eval(recipe)
    return kernel, _builder(arguments), _builder(settings)


def follow(
    recipe: str, read: Sequence[Any], written: Sequence[Any], integers: Sequence[int], reals: Sequence[float]
) -> tuple[tuple[str, str], tuple[Any, ...], dict[str, Any]]:
    """Gives the module's token with the kernel's name, the arguments and the settings."""
    kernel, arguments, settings = _read(recipe)
    lists = {"read": iter(read), "written": iter(written), "integer": iter(integers), "real": iter(reals)}
    return kernel, arguments(lists), settings(lists)
