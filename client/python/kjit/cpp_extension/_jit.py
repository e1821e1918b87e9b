"""load() and load_inline(), with PyTorch's signatures, and build() and build_inline(), which stop before the import."""

from __future__ import annotations

import contextlib
import json
import math
import os
import shlex
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from kjit._errors import Error
from kjit.cpp_extension._daemon import Json, build_with_record
from kjit.cpp_extension._installation import torch_version
from kjit.cpp_extension._record import Build

PathLike = str | os.PathLike[str]
Flags = Iterable[str] | None
Texts = str | Iterable[str] | None

_CPP_PREAMBLE = "#include <torch/extension.h>\n"
_CUDA_PREAMBLE = "#include <torch/types.h>\n#include <cuda.h>\n#include <cuda_runtime.h>\n"


def split_flags(flags: Flags) -> list[str]:
    """PyTorch's flags pass through ninja and a shell, so one item may hold several, or none."""
    line = flags if isinstance(flags, str) else " ".join(flags or ())
    try:
        return shlex.split(line.replace("$$", "$"))
    except ValueError as error:
        raise Error(f"can't split the flags {line!r}: {error}") from None


def absolute_paths(paths: PathLike | Iterable[PathLike] | None) -> list[str]:
    return [os.path.abspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths or ())]


def _build_dir(name: str, given: PathLike | None) -> str:
    """PyTorch's choice of folder."""
    if given:
        return os.path.abspath(given)
    root = os.environ.get("TORCH_EXTENSIONS_DIR")
    if root is None:
        version = torch_version()
        gpu = f"rocm{version.hip}" if version.hip else f"cu{version.cuda}" if version.cuda else "cpu"
        python = f"py{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = os.path.join(home, "torch_extensions", f"{python}_{gpu.replace('.', '')}")
    return os.path.abspath(os.path.join(root, name))


def _make_folder(path: str) -> None:
    with contextlib.suppress(OSError):  # the daemon finds another place for the library, and says so
        os.makedirs(path, exist_ok=True)


def _build(fields: Json, verbose: bool, is_python_module: bool, timeout: float | None) -> Build:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, or None, not {timeout!r}")
    if timeout is not None and math.isfinite(timeout):
        fields = {**fields, "timeout": float(timeout)}
    paths = [source["path"] for source in fields["sources"]]
    needs_gpu = fields["with_cuda"] or (
        fields["with_cuda"] is None and any(p.endswith((".cu", ".cuh", ".hip")) for p in paths)
    )
    if torch_version().hip and needs_gpu:
        from kjit.cpp_extension._rocm import hipify

        translated = hipify(paths, fields["include_dirs"], fields["build_dir"], verbose)
        fields = {**fields, "sources": [{"path": path} for path in translated], "with_cuda": True}
    return build_with_record(fields, verbose, is_python_module)[1]


def _fields(
    name: str,
    cflags: Flags,
    cuda_cflags: Flags,
    ldflags: Flags,
    includes: Iterable[PathLike] | None,
    folder: PathLike | None,
) -> Json:
    build_dir = _build_dir(name, folder)
    _make_folder(build_dir)
    return {
        "name": name,
        "cflags": split_flags(cflags),
        "cuda_cflags": split_flags(cuda_cflags),
        "ldflags": split_flags(ldflags),
        "include_dirs": [path.strip() for path in absolute_paths(includes)],
        "build_dir": build_dir,
    }


def _refuse_sycl() -> None:
    raise Error("kjit does not build SYCL sources: use torch.utils.cpp_extension for this extension")


def build(
    name: str,
    sources: PathLike | Iterable[PathLike],
    extra_cflags: Flags = None,
    extra_cuda_cflags: Flags = None,
    extra_sycl_cflags: Flags = None,
    extra_ldflags: Flags = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
    *,
    timeout: float | None = None,
    lazy: bool | None = None,
) -> Build:
    """Builds as load() does, but imports nothing, not even PyTorch. `timeout` is in seconds."""
    if is_python_module and is_standalone:
        raise ValueError("`is_python_module` and `is_standalone` are mutually exclusive.")
    paths = absolute_paths(sources)
    if with_sycl or any(path.endswith(".sycl") for path in paths):
        _refuse_sycl()
    fields = _fields(name, extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths, build_directory)
    fields.update(
        sources=[{"path": path} for path in paths],
        with_cuda=_choice(with_cuda),
        standalone=bool(is_standalone),
        lazy=_choice(lazy),
    )
    return _build(fields, verbose, is_python_module, timeout)


def _choice(given: object) -> bool | None:
    return None if given is None else bool(given)


def _joined(texts: Texts) -> str:
    return "\n".join(text.removeprefix("\ufeff") for text in ([texts] if isinstance(texts, str) else texts or ()))


def _bindings(functions: object, with_error_handling: bool) -> str:
    if isinstance(functions, str):
        functions = [functions]
    if isinstance(functions, list | tuple):
        functions = {function: function for function in functions}
    if not isinstance(functions, Mapping):
        raise ValueError(f"Expected 'functions' to be a list or dict, but was {type(functions)}")
    lines = ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {"]
    for function, docstring in functions.items():
        callee = f"torch::wrap_pybind_function({function})" if with_error_handling else function
        name, doc = (json.dumps(str(text), ensure_ascii=False) for text in (function, docstring))
        lines.append(f"m.def({name}, {callee}, {doc});")
    return "\n".join([*lines, "}"])


def _inline_source(path: str, text: str, preamble: str) -> Json:
    """The file is for debuggers and people. The daemon is sent the text, as another process may write the file too."""
    content = (preamble + text if torch_version().hip else text).encode()
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == content:
            return {"path": path, "text": text, "preamble": preamble}
    draft = f"{path}.{threading.get_native_id()}"
    with contextlib.suppress(OSError):
        with open(draft, "wb") as new_file:
            new_file.write(content)
        os.replace(draft, path)
    return {"path": path, "text": text, "preamble": preamble}


def build_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: str | list[str] | Mapping[str, str] | None = None,
    extra_cflags: Flags = None,
    extra_cuda_cflags: Flags = None,
    extra_sycl_cflags: Flags = None,
    extra_ldflags: Flags = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
    *,
    timeout: float | None = None,
    lazy: bool | None = None,
) -> Build:
    """Like build(), from text."""
    if with_sycl or sycl_sources:
        _refuse_sycl()
    cpp = _joined(cpp_sources)
    if functions is not None:
        cpp += "\n" + _bindings(functions, with_pytorch_error_handling)
    fields = _fields(name, extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths, build_directory)
    texts = [("main.cpp", cpp, _CPP_PREAMBLE)]
    if cuda_sources:
        texts.append(("cuda.cu", _joined(cuda_sources), _CUDA_PREAMBLE))
    sources = [
        _inline_source(os.path.join(fields["build_dir"], file), text, "" if no_implicit_headers else preamble)
        for file, text, preamble in texts
    ]
    fields.update(sources=sources, with_cuda=_choice(with_cuda), lazy=_choice(lazy))
    return _build(fields, verbose, is_python_module, timeout)


def load(
    name: str,
    sources: PathLike | Iterable[PathLike],
    extra_cflags: Flags = None,
    extra_cuda_cflags: Flags = None,
    extra_sycl_cflags: Flags = None,
    extra_ldflags: Flags = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
    *,
    lazy: bool | None = None,
) -> Any:
    """Builds and loads an extension. Returns its module, or its path unless `is_python_module`.

    With `lazy`, which KJIT_LAZY sets by default, each kernel is checked now and compiled at its first use.
    """
    return build(
        name,
        sources,
        extra_cflags,
        extra_cuda_cflags,
        extra_sycl_cflags,
        extra_ldflags,
        extra_include_paths,
        build_directory,
        verbose,
        with_cuda,
        with_sycl,
        is_python_module,
        is_standalone,
        keep_intermediates,
        lazy=lazy,
    ).load()


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: str | list[str] | Mapping[str, str] | None = None,
    extra_cflags: Flags = None,
    extra_cuda_cflags: Flags = None,
    extra_sycl_cflags: Flags = None,
    extra_ldflags: Flags = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
    *,
    lazy: bool | None = None,
) -> Any:
    """Like load(), from text. Errors name main.cpp or cuda.cu, with lines counted from the start of the text."""
    return build_inline(
        name,
        cpp_sources,
        cuda_sources,
        sycl_sources,
        functions,
        extra_cflags,
        extra_cuda_cflags,
        extra_sycl_cflags,
        extra_ldflags,
        extra_include_paths,
        build_directory,
        verbose,
        with_cuda,
        with_sycl,
        is_python_module,
        with_pytorch_error_handling,
        keep_intermediates,
        use_pch,
        no_implicit_headers,
        gil_not_used,
        lazy=lazy,
    ).load()


def _jit_compile(
    name: str,
    sources: Iterable[PathLike],
    extra_cflags: Flags,
    extra_cuda_cflags: Flags,
    extra_sycl_cflags: Flags,
    extra_ldflags: Flags,
    extra_include_paths: Iterable[PathLike] | None,
    build_directory: PathLike,
    verbose: bool,
    with_cuda: bool | None,
    with_sycl: bool | None,
    is_python_module: bool,
    is_standalone: bool,
    keep_intermediates: bool = True,
) -> Any:
    """PyTorch's private entry. gsplat tells its versions apart by the TypeError, so the name and signature are its."""
    return load(
        name,
        sources,
        extra_cflags,
        extra_cuda_cflags,
        extra_sycl_cflags,
        extra_ldflags,
        extra_include_paths,
        build_directory,
        verbose,
        with_cuda,
        with_sycl,
        is_python_module,
        is_standalone,
        keep_intermediates,
    )
