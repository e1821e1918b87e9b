"""Loads a built library into this process, in place of the extension's earlier version."""

from __future__ import annotations

import ctypes
import importlib.machinery
import os
import threading
from types import ModuleType
from typing import Any

from kjit import _native
from kjit.cpp_extension._by_name import make_importable
from kjit.cpp_extension._daemon import ask
from kjit.cpp_extension._operators import Operators, check_namespaces_are_free, take_over
from kjit.cpp_extension._record import Build


class _Library:
    """A library that is in the process for good, at `address`."""

    def __init__(self, path: str, address: int, operators: Operators) -> None:
        self.path, self.address, self.operators = path, address, operators
        self.module: ModuleType | None = None
        self.hidden_statics: list[int] | None = None

    def hide_statics(self) -> None:
        """Libraries that are loaded from now on don't share them."""
        if self.hidden_statics is None:
            statics = _native.find_statics(self.address, _addresses)
            _native.flip_statics(statics)
            self.hidden_statics = statics

    def show_statics(self) -> None:
        _native.flip_statics(self.hidden_statics or [])
        self.hidden_statics = None


_lock = threading.RLock()
_addresses: set[int] = set()
_versions: dict[str, dict[str, _Library]] = {}  # by name, and then by digest
_latest: dict[str, _Library] = {}


def _explained(error: Exception, path: str) -> ImportError:
    report = ask("doctor_library", {"path": path})
    return ImportError(f"{error}\n{report['explanation']}" if report["problems"] else str(error), path=path)


def _open(record: Build) -> _Library:
    try:
        handle = ctypes.CDLL(record.path, mode=os.RTLD_NOW)
    except OSError as error:
        if not os.path.exists(record.path):  # another build has just had it evicted
            record._restore()
            return _open(record)
        raise _explained(error, record.path) from None
    address = ctypes.c_size_t.from_address(handle._handle).value  # a handle is a link_map, which starts with l_addr
    _addresses.add(address)
    hooks = record.operator_hooks and address + record.operator_hooks
    return _Library(record.path, address, Operators(record.namespaces, hooks))


def _activate(record: Build) -> _Library:
    versions = _versions.setdefault(record.name, {})
    known, latest = versions.get(record.digest), _latest.get(record.name)
    if latest and latest is known:
        return latest
    earlier = [library.operators for library in versions.values() if library is not known]

    def open_library() -> Operators:
        if known:
            known.show_statics()
            known.operators.release()  # so that its kernels are again the latest to be registered
        else:
            check_namespaces_are_free(record.namespaces, earlier)
            versions[record.digest] = _open(record)
        return versions[record.digest].operators

    if latest:
        latest.hide_statics()
    try:
        take_over(record.namespaces, earlier, open_library)
    except BaseException:
        if record.digest in versions:
            versions[record.digest].hide_statics()
        if latest:
            latest.show_statics()
        raise
    _latest[record.name] = versions[record.digest]
    return _latest[record.name]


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
    torch = importlib.import_module("torch")  # its libraries must be in the process first
    with _lock:
        library = _activate(record)
        if not record.is_python_module:
            torch.ops.loaded_libraries.add(os.path.realpath(library.path))
            return record.path
        if library.module is None:
            library.module = _create_module(record.name, library.path, record.digest)
        make_importable(record.name, library.module)
        return library.module
