"""A loaded library's TORCH_LIBRARY blocks, and how they make way for those of a library with the same name."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable, Iterable
from typing import Any

from kjit._errors import Error

Namespaces = tuple[dict[str, Any], ...]


class _Hooks(ctypes.Structure):
    """OperatorHooks, of kjit/operator_blocks.h."""

    _fields_ = (("register_all", ctypes.CFUNCTYPE(ctypes.c_char_p)), ("release_all", ctypes.CFUNCTYPE(None)))


def _torch() -> Any:
    return importlib.import_module("torch")


class Operators:
    """`hooks` is an address, or 0 for a library with no blocks that can be replaced."""

    def __init__(self, namespaces: Namespaces, hooks: int) -> None:
        self.namespaces, self.hooks, self.are_registered = namespaces, hooks, False

    def register(self) -> None:
        self.are_registered = True
        if problem := self.hooks and _Hooks.from_address(self.hooks).register_all():
            self.release()
            raise Error(f"can't register the extension's operators: {problem.decode(errors='replace')}")

    def release(self) -> None:
        self.are_registered = False
        if self.hooks:
            _Hooks.from_address(self.hooks).release_all()
        for namespace in self.namespaces:
            looked_up = vars(getattr(_torch().ops, namespace["name"]))
            for operator in looked_up["_dir"] if namespace["is_replaceable"] else ():
                looked_up.pop(operator, None)


def _names(namespaces: Namespaces, *, with_fragments: bool = True) -> set[str]:
    return {each["name"] for each in namespaces if with_fragments or not each["is_fragment"]}


def _has_schema(operator: str) -> bool:
    name, _, overload = operator.partition(".")
    try:
        return _torch()._C._dispatch_find_schema_or_throw(name, overload) is not None
    except RuntimeError:
        return False


def _defined_in(names: set[str]) -> set[str]:
    operators = _torch()._C._dispatch_get_all_op_names()
    return {operator for operator in operators if operator.partition("::")[0] in names and _has_schema(operator)}


def check_namespaces_are_free(namespaces: Namespaces, earlier: Iterable[Operators]) -> None:
    """PyTorch aborts the process when a library that is being loaded defines a namespace or operator again."""
    stuck = {each["name"] for other in earlier for each in other.namespaces if not each["is_replaceable"]}
    for name in _names(namespaces) & stuck:
        raise Error(
            f"the operators of {name} were registered as by the exact route, and can't be replaced in this process"
        )
    for name in _names(namespaces, with_fragments=False):
        try:
            _torch()._C._dispatch_library("DEF", name, "").reset()
        except RuntimeError as error:
            raise Error(f"the operator namespace {name} is already defined: {error}") from None


def take_over(namespaces: Namespaces, earlier: Iterable[Operators], open_library: Callable[[], Operators]) -> None:
    """Opens a library and registers its operators. Of the earlier ones, only those that are in its way are released.

    One is in the way if both define a namespace, or an operator. A fragment's operators are known once it has run.
    """
    names, own = _names(namespaces), _names(namespaces, with_fragments=False)
    rivals = [other for other in earlier if other.are_registered and names & _names(other.namespaces)]
    undecided: dict[Operators, set[str]] = {}
    for rival in rivals:
        if own & _names(rival.namespaces, with_fragments=False):
            rival.release()
        else:
            before = _defined_in(names)
            rival.release()
            undecided[rival] = before - _defined_in(names)
    try:
        operators = open_library()
        operators.register()
    except BaseException:
        for rival in rivals:
            rival.register()
        raise
    if spared := [rival for rival, defined in undecided.items() if not defined & _defined_in(names)]:
        operators.release()  # the latest kernel for an operator is the one that runs
        for each in (*spared, operators):
            each.register()
