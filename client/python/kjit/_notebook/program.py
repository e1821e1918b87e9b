"""A cell with a `main`, built and run as a whole CUDA program."""

from __future__ import annotations

import importlib.util
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from kjit._errors import CompileError, Error
from kjit._notebook.cell import warn_if_launches_have_no_gpu

# The extension builder defines these, as PyTorch does, and nvcc alone does not.
_PYTORCHS_MACROS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")


def _has_pytorch_for_a_gpu() -> bool:
    from kjit.cpp_extension._installation import torch_version

    return bool(importlib.util.find_spec("torch") and (torch_version().cuda or torch_version().hip))


def _build_with_kjit(source: Path, flags: list[str]) -> str:
    """build() splits its flags as a shell would, so they are quoted again."""
    from kjit.cpp_extension import build

    link_flags = [flag for flag in flags if flag.startswith(("-l", "-L"))]
    compile_flags = [f"-U__CUDA_NO_{name}__" for name in _PYTORCHS_MACROS]
    compile_flags += [flag for flag in flags if flag not in link_flags]
    return build(
        "cell",
        source,
        extra_cuda_cflags=map(shlex.quote, compile_flags),
        extra_ldflags=map(shlex.quote, link_flags),
        build_directory=source.parent,
        is_python_module=False,
        is_standalone=True,
    ).path


def _build_with_nvcc(source: Path, flags: list[str]) -> str:
    nvcc, program = shutil.which("nvcc"), str(source.with_suffix(""))
    if not nvcc:
        raise Error("a cell with a main needs PyTorch for CUDA, or nvcc on the PATH")
    done = subprocess.run([nvcc, source, "-o", program, *flags], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompileError(done.stderr.strip(), done.stderr)
    return program


def _run(program: str) -> None:
    """Its output goes through sys.stdout, which a notebook replaces."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([program], text=True, errors="replace", **streams) as process:  # type: ignore[call-overload]
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
            status = process.wait()
        finally:
            process.kill()
    if status:
        how = f"was ended by a signal: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
        raise Error(f"the program {how}")


def run_program(cell: str, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="kjit-cell-") as folder:
        source = Path(folder, "cell.cu")
        source.write_text(f'#line 2 "<cell>"\n{cell}\n', encoding="utf-8")  # the magic's own line is the cell's first
        build = _build_with_kjit if _has_pytorch_for_a_gpu() else _build_with_nvcc
        program = build(source, [f"-I{Path.cwd()}", *flags])
        warn_if_launches_have_no_gpu(cell)
        _run(program)
