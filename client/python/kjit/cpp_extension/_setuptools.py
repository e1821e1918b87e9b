"""BuildExtension: setuptools' build_ext, with kjit building each extension that it can, and PyTorch the others."""

from __future__ import annotations

import importlib
import itertools
import os
import sys
import sysconfig
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from kjit._errors import Error
from kjit.cpp_extension._daemon import Json, build
from kjit.cpp_extension._extensions import CUDA_LIBRARIES, TORCH_LIBRARIES
from kjit.cpp_extension._installation import torch_version

_LOADER = "torch.utils.cpp_extension"
_LOADERS_STEPS = ("_write_ninja_file", "_write_ninja_file_and_compile_objects", "_run_ninja_build")
_COMPILERS_STEPS = ("compile", "_compile", "spawn", "link", "link_shared_object")


def _suits_kjit(extension: Extension) -> bool:
    """kjit links all that it builds to PyTorch, which a plain Extension must not need."""
    suffixes = (".cu", ".cpp", ".cc", ".cxx")
    return "torch" in extension.libraries and all(os.fspath(source).endswith(suffixes) for source in extension.sources)


def _loader_is_altered() -> bool:
    """As by flash-attention, which writes its own ninja file."""
    loader = sys.modules.get(_LOADER)
    return bool(loader) and any(getattr(loader, name).__module__ != _LOADER for name in _LOADERS_STEPS)


def _flags_of(command: list[str]) -> list[str]:
    """A command of setuptools, less its program and the folder that holds only conda's own linker."""
    flags = list(itertools.dropwhile(lambda word: not word.startswith("-"), command))
    for at, (flag, value) in enumerate(itertools.pairwise(flags)):
        if flag == "-B" and value.endswith("compiler_compat"):
            return flags[:at] + flags[at + 2 :]
    return flags


def _macro_flag(name: str, *value: str | None) -> str:
    """setuptools writes (name,) to undefine, and (name, None) to define with no value."""
    if not value:
        return f"-U{name}"
    return f"-D{name}" if value[0] is None else f"-D{name}={value[0]}"


def _debugging_flags(flags: list[str]) -> list[str]:
    return [flag for flag in flags if flag.startswith("-g")]


def _only_python_asks_for_debugging(flags: list[str]) -> bool:
    """The flags that Python itself was built with hold -g on Debian, Ubuntu and pyenv."""
    pythons = (sysconfig.get_config_var("CFLAGS") or "").split()
    users = " ".join(os.environ.get(name, "") for name in ("CFLAGS", "CPPFLAGS", "CXXFLAGS")).split()
    return _debugging_flags(flags) == _debugging_flags(pythons) and not _debugging_flags(users)


class BuildExtension(build_ext):  # type: ignore[misc]
    """Takes PyTorch's options, and can be subclassed as PyTorch's can. docs/shipping.md says what is left to that."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.no_python_abi_suffix = kwargs.get("no_python_abi_suffix", False)
        self.use_ninja = kwargs.get("use_ninja", True)
        self._leaves_all_to_pytorch = False
        if _LOADER in sys.modules:
            self._inherit_from_pytorch()

    @classmethod
    def with_options(cls, **options: Any) -> type:
        """A subclass whose instances get these keyword arguments."""

        def with_them(self: BuildExtension, *args: Any, **kwargs: Any) -> None:
            cls.__init__(self, *args, **{**kwargs, **options})

        return type(cls.__name__, (cls,), {"__init__": with_them})

    def _inherit_from_pytorch(self) -> None:
        """Puts PyTorch's class next after this one, so that its methods and a subclass's work on one object.

        It is no base from the start, as importing PyTorch takes longer than most builds.
        """
        loader = importlib.import_module(_LOADER)
        theirs = getattr(loader, "_BuildExtensionBeforeKjit", loader.BuildExtension)
        if not isinstance(self, theirs):
            self.__class__ = type(type(self).__name__, (type(self), theirs), {})

    def __getattr__(self, name: str) -> Any:
        """Subclasses call the private methods of PyTorch's class."""
        if name in ("_add_compile_flag", "_check_abi", "_define_torch_extension_name", "_hipify_compile_flags"):
            self._inherit_from_pytorch()
        elif hasattr(build_ext, "__getattr__"):
            return super().__getattr__(name)
        return object.__getattribute__(self, name)

    def get_ext_filename(self, fullname: str) -> str:
        return (
            os.path.join(*fullname.split(".")) + ".so"
            if self.no_python_abi_suffix
            else super().get_ext_filename(fullname)
        )

    def _is_for_kjit(self, ext: Extension) -> bool:
        return not self._leaves_all_to_pytorch and _suits_kjit(ext)

    def build_extensions(self) -> None:
        """In their order, since one may link to another."""
        compiler_is_altered = any(name in vars(self.compiler) for name in _COMPILERS_STEPS)
        self._leaves_all_to_pytorch = bool(torch_version().hip) or compiler_is_altered or _loader_is_altered()
        extensions: list[Extension] = self.extensions
        try:
            for is_for_kjit, group in itertools.groupby(extensions, self._is_for_kjit):
                self.extensions: list[Extension] = list(group)
                if is_for_kjit:
                    build_ext.build_extensions(self)
                else:
                    self._build_with_pytorch()
        finally:
            self.extensions = extensions

    def _build_with_pytorch(self) -> None:
        self._inherit_from_pytorch()
        self.use_ninja = self.use_ninja and sys.modules[_LOADER].is_ninja_available()
        self.force = self.force or self.use_ninja  # type: ignore[has-type]
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        if not self._is_for_kjit(ext):
            super().build_extension(ext)
            return
        try:
            build(self._describe(ext), verbose=bool(self.verbose))
        except Error as error:
            raise CompileError(str(error)) from None

    def _describe(self, ext: Extension) -> Json:
        given: Any = ext.extra_compile_args
        arguments = given if isinstance(given, dict) else {"cxx": given, "nvcc": given}
        macros = [*ext.define_macros, *((name,) for name in ext.undef_macros), *self.compiler.macros]
        common = [*(["-g"] if self.debug else []), *itertools.starmap(_macro_flag, macros)]
        if ext.py_limited_api:
            common.append(f"-DPy_LIMITED_API={importlib.import_module(_LOADER).min_supported_cpython}")
        include_dirs = [*ext.include_dirs, *self.compiler.include_dirs]
        cflags = [*self._compile_flags(), *common, *arguments.get("cxx", ())]
        return {
            "name": ext.name.rpartition(".")[2],
            "sources": [{"path": os.path.abspath(source)} for source in ext.sources],
            "cflags": cflags,
            "cuda_cflags": [*common, *arguments.get("nvcc", ())],
            "cuda_dlink_flags": [*arguments.get("nvcc_dlink", ())],
            "ldflags": self._link_flags(ext),
            "include_dirs": [os.path.abspath(path) for path in include_dirs if os.path.isdir(path)],
            "with_cuda": "cudart" in ext.libraries or None,
            "portable": True,
            "unasked_debugging": _only_python_asks_for_debugging(cflags),
            "limited_api": bool(ext.py_limited_api),
            "output": os.path.abspath(self.get_ext_fullpath(ext.name)),
        }

    def _compile_flags(self) -> list[str]:
        """With ninja, PyTorch takes the flags of setuptools' C compiler, and so CFLAGS rather than CXXFLAGS.

        Its own -std comes after them, and so wins.
        """
        command = self.compiler.compiler_so
        if not self.use_ninja:
            command = getattr(self.compiler, "compiler_so_cxx", command)
        return [flag for flag in _flags_of(command) if not flag.startswith(("-std=", "-Wstrict-prototypes"))]

    def _link_flags(self, ext: Extension) -> list[str]:
        compiler = self.compiler
        libraries = [*ext.libraries, *compiler.libraries]
        return [
            *(flag for flag in _flags_of(getattr(compiler, "linker_so_cxx", compiler.linker_so)) if flag != "-shared"),
            *map(os.fspath, [*ext.extra_objects, *compiler.objects]),
            *(f"-L{path}" for path in [*ext.library_dirs, *compiler.library_dirs]),
            *(f"-Wl,-rpath,{path}" for path in [*ext.runtime_library_dirs, *compiler.runtime_library_dirs]),
            *(f"-l{name}" for name in libraries if name not in TORCH_LIBRARIES + CUDA_LIBRARIES),
            *ext.extra_link_args,
        ]
