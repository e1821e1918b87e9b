"""Loads a built library into this process, in place of the extension's earlier version."""

from __future__ import annotations

import ctypes
import importlib.machinery
import os
import sys
import threading
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from kjit._errors import Error
from kjit.cpp_extension._daemon import Json, ask
from kjit.cpp_extension._record import Build


def _torch() -> Any:
    """Imported at the first load, as setup.py can do without it."""
    return importlib.import_module("torch")


@dataclass
class _Library:
    """A library that is in the process for good. `namespaces` are those of its TORCH_LIBRARY blocks."""

    path: str
    handle: ctypes.CDLL
    namespaces: tuple[Json, ...]
    module: ModuleType | None = None

    def register_operators(self) -> str | None:
        """Returns what went wrong."""
        register = getattr(self.handle, "kjit_register_operators", None)
        if register is None:
            return None
        register.restype = ctypes.c_char_p
        problem: bytes | None = register()
        return problem.decode(errors="replace") if problem else None

    def release_operators(self) -> None:
        if hasattr(self.handle, "kjit_release_operators"):
            self.handle.kjit_release_operators()
        for namespace in self.namespaces:
            looked_up = vars(getattr(_torch().ops, namespace["name"]))
            for operator in looked_up["_dir"] if namespace["is_replaceable"] else ():
                looked_up.pop(operator, None)


_lock = threading.RLock()
_by_digest: dict[str, _Library] = {}
_by_name: dict[str, _Library] = {}


def _explained(error: Exception, path: str) -> ImportError:
    report = ask("doctor_library", {"path": path})
    return ImportError(f"{error}\n{report['explanation']}" if report["problems"] else str(error), path=path)


def _check_namespaces_are_free(namespaces: tuple[Json, ...], earlier: _Library | None) -> None:
    """PyTorch aborts the process when a library that is being loaded defines a namespace or operator again."""
    stuck = {space["name"] for space in (earlier.namespaces if earlier else ()) if not space["is_replaceable"]}
    for namespace in namespaces:
        name = namespace["name"]
        if name in stuck:
            raise Error(
                f"the operators of {name} were registered as by the exact route, and can't be replaced in this process"
            )
        if not namespace["is_fragment"]:
            try:
                _torch()._C._dispatch_library("DEF", name, "").reset()
            except RuntimeError as error:
                raise Error(f"the operator namespace {name} is already defined: {error}") from None


def _open(record: Build, earlier: _Library | None) -> _Library:
    library = _by_digest.get(record.digest)
    if library is None:
        _check_namespaces_are_free(record.namespaces, earlier)
        try:
            handle = ctypes.CDLL(record.path, mode=os.RTLD_NOW)
        except OSError as error:
            raise _explained(error, record.path) from None
        library = _by_digest[record.digest] = _Library(record.path, handle, record.namespaces)
    problem = library.register_operators()
    if problem:
        library.release_operators()
        raise Error(f"can't register the extension's operators: {problem}")
    return library


def _activate(record: Build) -> _Library:
    name = record.name
    earlier = _by_name.get(name)
    if earlier is not None and earlier is _by_digest.get(record.digest):
        return earlier
    if earlier:
        earlier.release_operators()
    try:
        _by_name[name] = _open(record, earlier)
    except BaseException:
        if earlier:
            earlier.register_operators()
        raise
    return _by_name[name]


def _create_module(name: str, path: str, digest: str) -> ModuleType:
    """pybind11 3 reuses the module that it made before under a spec's name, so it is shown a private name."""
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    spec, private_spec = (
        importlib.machinery.ModuleSpec(label, loader, origin=path) for label in (name, f"kjit_{digest}.{name}")
    )
    module = loader.create_module(spec)
    if getattr(module, "__file__", path) != path:
        module = loader.create_module(private_spec)
    vars(module).update(__name__=name, __file__=path, __loader__=loader, __package__="", __spec__=private_spec)
    loader.exec_module(module)
    module.__spec__ = spec
    return module


def import_library(record: Build) -> Any:
    """Returns the module, which can then be imported by name; or the library's path."""
    _torch()  # its libraries must be in the process first
    with _lock:
        library = _activate(record)
        if not record.is_python_module:
            _torch().ops.loaded_libraries.add(os.path.realpath(library.path))
            return record.path
        if library.module is None:
            library.module = _create_module(record.name, library.path, record.digest)
        sys.modules[record.name] = library.module
        return library.module
