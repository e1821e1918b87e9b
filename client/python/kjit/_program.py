"""Builds a CUDA source with a `main` into a program, for `kjit run main.cu` and for %%cuda."""

from __future__ import annotations

import importlib.util
import shlex
import subprocess
import sys
from pathlib import Path

from kjit._errors import CompileError, Error
from kjit._paths import command_line
from kjit._shims import find_nvcc

# The extension builder defines these, as PyTorch does, and nvcc alone does not.
_PYTORCHS_MACROS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")


def _has_pytorch_for_a_gpu() -> bool:
    from kjit.cpp_extension._installation import torch_version

    return bool(importlib.util.find_spec("torch") and (torch_version().cuda or torch_version().hip))


def _build_with_kjit(source: Path, folder: Path, flags: list[str]) -> str:
    """build() splits its flags as a shell would, so they are quoted again."""
    from kjit.cpp_extension import build

    link_flags = [flag for flag in flags if flag.startswith(("-l", "-L"))]
    compile_flags = [f"-U__CUDA_NO_{name}__" for name in _PYTORCHS_MACROS]
    compile_flags += [flag for flag in flags if flag not in link_flags]
    return build(
        "program",
        source,
        extra_cuda_cflags=map(shlex.quote, compile_flags),
        extra_ldflags=map(shlex.quote, link_flags),
        build_directory=folder,
        is_python_module=False,
        is_standalone=True,
    ).path


def _build_with_nvcc(source: Path, folder: Path, flags: list[str]) -> str:
    nvcc, program = find_nvcc(), str(folder / "program")
    if not nvcc:
        raise Error("a CUDA program needs PyTorch for CUDA, or nvcc")
    command = [command_line(), str(nvcc), str(source), "-o", program, *flags]
    if (libraries := nvcc.parent.parent / "lib").joinpath("libcudart_static.a").exists():  # a wheel's nvcc tries lib64
        command.append(f"-L{libraries}")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompileError(done.stderr.strip(), done.stderr)
    print(done.stderr, end="", file=sys.stderr)
    return program


def build_program(source: Path, folder: Path, flags: list[str]) -> str:
    """Returns the program's path, in the folder. The extension builder is the quicker, and needs no nvcc."""
    build = _build_with_kjit if _has_pytorch_for_a_gpu() else _build_with_nvcc
    return build(source, folder, flags)
