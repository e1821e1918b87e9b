"""Folders whose compilers lead to kjit, for programs that look for nvcc in CUDA_HOME or for c++ on the PATH.

They last, and never change: CMake and ninja keep a compiler's path for later builds.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kjit._paths import OUTER_CUDA_HOME, SHIM_MARK, command_line, outer_cuda_home, outer_path, package_dirs

_HOST_COMPILERS = ("c++", "g++", "clang++")
# A toolkit's bin may be /usr/bin or a conda environment's, whose other programs must not move up the PATH.
_CUDA_TOOLS = (
    "bin2c compute-sanitizer crt cu++filt cuda-gdb cudafe++ cuobjdump fatbinary nvdisasm nvlink nvprune ptxas tileiras"
)


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """For code that looks for the toolkit on behalf of kjit's own loader."""
    inner = {name: os.environ.get(name) for name in ("PATH", "CUDA_HOME")}
    _set_variables({"PATH": outer_path(), "CUDA_HOME": outer_cuda_home()})
    try:
        yield
    finally:
        _set_variables(inner)


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _find_program(name: str) -> Path | None:
    found = shutil.which(name, path=outer_path())
    return Path(found).absolute() if found and SHIM_MARK not in found else None


def find_nvcc() -> Path | None:
    """That of CUDA_HOME, else of the PATH, of the usual place, or of NVIDIA's wheel."""
    if named := outer_cuda_home() or os.environ.get("CUDA_PATH"):
        return _find_program(f"{named}/bin/nvcc")
    wheels = [path for folder in package_dirs() for path in sorted(Path(folder).glob("nvidia/cu*/bin/nvcc"))[::-1]]
    return next(filter(None, map(_find_program, ["nvcc", "/usr/local/cuda/bin/nvcc", *map(str, wheels)])), None)


def _script(compiler: Path) -> str:
    kjit, real = shlex.quote(command_line()), shlex.quote(str(compiler))
    return f'#!/bin/sh\n[ -x {kjit} ] && exec {kjit} {real} "$@"\nexec {real} "$@"\n'


def _make_folder(shims: Path, scripts: dict[str, str], links: dict[str, str]) -> Path:
    folder = shims / hashlib.sha256(json.dumps([scripts, links], sort_keys=True).encode()).hexdigest()[:16]
    if folder.is_dir():
        return folder
    with tempfile.TemporaryDirectory(dir=shims) as scratch:
        draft = Path(scratch, "draft")
        for name in (*scripts, *links):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in scripts.items():
            (draft / name).write_bytes(os.fsencode(text))
            (draft / name).chmod(0o755)
        for name, target in links.items():
            (draft / name).symlink_to(target)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process was quicker
                raise
    return folder


def _complete_wheel(cache: Path, wheel: Path) -> Path:
    """A wheel has lib/libcudart.so.13, while its nvcc and CMake look for lib64/libcudart.so beside nvcc's folder."""
    links = {path.name: str(path) for path in wheel.iterdir() if path.name != "bin"}
    links |= {f"bin/{path.name}": str(path) for path in (wheel / "bin").iterdir()}
    for library in sorted((wheel / "lib").iterdir()):
        links[f"lib64/{library.name}"] = str(library)
        if ".so." in library.name:
            links.setdefault(f"lib64/{library.name.split('.so.')[0]}.so", str(library))
    return _make_folder(_own_folder(cache, "kjit-toolkits-"), {}, links)


def _mirror_toolkit(shims: Path, nvcc: Path) -> Path:
    root = nvcc.parent.parent
    if not any((root / sign).exists() for sign in ("include/cuda_runtime.h", "targets")):  # a link in another bin
        root = nvcc.resolve().parent.parent
    if "-packages/" in str(root) and (root / "lib").is_dir() and not (root / "lib64").exists():
        root = _complete_wheel(shims.parent, root)
        nvcc = root / "bin/nvcc"
    links = {path.name: str(path) for path in root.iterdir() if path.name != "bin"}
    links |= {f"bin/{name}": str(root / "bin" / name) for name in _CUDA_TOOLS.split() if (root / "bin" / name).exists()}
    return _make_folder(shims, {"bin/nvcc": _script(nvcc)}, links)


def _own_folder(cache: Path, name: str = SHIM_MARK[1:]) -> Path:
    shims = cache / f"{name}{os.geteuid()}"
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    shims.mkdir(mode=0o700, exist_ok=True)
    if shims.lstat().st_uid != os.geteuid() or shims.lstat().st_mode & 0o022:
        raise PermissionError(f"others can write {shims}")
    if os.pathsep in str(shims):
        raise OSError(f"{shims} can't be on the PATH")
    return shims


def variables_with_shims(cache: Path) -> dict[str, str]:
    """Each leads, through kjit, to the very compiler that it led to before."""
    shims, folders = _own_folder(cache), []
    variables: dict[str, str] = {}
    if scripts := {name: _script(path) for name in _HOST_COMPILERS if (path := _find_program(name))}:
        folders.append(_make_folder(shims, scripts, {}))
    of_home = find_nvcc()
    if of_home:
        variables |= {"CUDA_HOME": str(_mirror_toolkit(shims, of_home)), OUTER_CUDA_HOME: outer_cuda_home() or ""}
    if on_path := _find_program("nvcc") or of_home:
        folders.append(_mirror_toolkit(shims, on_path) / "bin")
    named = os.environ.get("CUDACXX")
    if (for_cmake := _find_program(named) if named else on_path) and "nvcc" in for_cmake.name:
        variables["CUDACXX"] = str(_mirror_toolkit(shims, for_cmake) / "bin/nvcc")
    return {**variables, "PATH": os.pathsep.join([*map(str, folders), outer_path()])}
