"""Lets `import NAME` give an extension's latest module, unless Python has another module of that name.

A load adds nothing to sys.modules, as with PyTorch: the file that calls load("fused") is often fused.py itself.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

_latest: dict[str, ModuleType] = {}


class _Loader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _latest[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        """The load has run it."""


def _is_same_file(spec: ModuleSpec, path: str) -> bool:
    return spec.origin is not None and os.path.realpath(spec.origin) == os.path.realpath(path)


class _Finder:
    """It comes first, since Python's own would initialise the library again if the build folder is on sys.path."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _latest:
            return None
        library = str(_latest[name].__file__)
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        other = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if other and not _is_same_file(other, library):
            return None
        return ModuleSpec(name, _Loader(name, library), origin=library)


_FINDER = _Finder()


def make_importable(name: str, module: ModuleType) -> None:
    if name in _latest and sys.modules.get(name) is _latest[name]:
        sys.modules[name] = module
    _latest[name] = module
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
