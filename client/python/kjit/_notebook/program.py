"""A cell with a `main`, built and run as a whole CUDA program."""

from __future__ import annotations

import signal
import subprocess
import tempfile
from pathlib import Path

from kjit._errors import Error
from kjit._notebook.cell import warn_if_launches_have_no_gpu
from kjit._program import build_program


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
        program = build_program(source, Path(folder), [f"-I{Path.cwd()}", *flags])
        warn_if_launches_have_no_gpu(cell)
        _run(program)
