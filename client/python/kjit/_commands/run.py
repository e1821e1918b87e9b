"""kjit run: every interpreter below the command patches PyTorch's loader as soon as that is imported.

The patch travels in PYTHONPATH, so it reaches child processes too, and PyTorch is not imported early: a script may set
CUDA_VISIBLE_DEVICES first. Programs that run compilers themselves are reached by shims.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from kjit import _native
from kjit._errors import Error
from kjit._shims import variables_with_shims


def _is_python_script(path: str) -> bool:
    """kjit's own interpreter runs it, whichever one its first line names."""
    if path.endswith(".py") or not os.access(path, os.X_OK):
        return True
    with open(path, "rb") as file:
        first_line = file.readline(256)
    return b"python" in first_line if first_line.startswith(b"#!") else not first_line.startswith(b"\x7fELF")


def _command_for(words: list[str]) -> list[str]:
    first = words[0]
    if first.startswith("-") or (os.path.isfile(first) and _is_python_script(first)):
        return [sys.executable, *words]
    search = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    if program := shutil.which(first, path=search) or shutil.which(os.path.join(os.curdir, first)):
        return [program, *words[1:]]
    if os.path.isdir(first) or first.endswith(".py"):
        return [sys.executable, *words]
    print(f"kjit: there is no script or command named {first}", file=sys.stderr)
    sys.exit(127)


def _put_shims_in_place() -> None:
    try:
        cache = json.loads(_native.request(json.dumps({"op": "status"})))["cache_dir"]
        os.environ.update(variables_with_shims(Path(cache)))
    except (Error, OSError) as error:
        print(f"kjit: nvcc and c++ will run without the cache: {error}", file=sys.stderr)


def _run_cuda_source(source: str, arguments: list[str]) -> None:
    """The program is run from its descriptor, so that its folder can go first."""
    from kjit._program import build_program

    with tempfile.TemporaryDirectory(prefix="kjit-program-") as folder:
        try:
            program = os.open(build_program(Path(source), Path(folder), []), os.O_RDONLY)
        except Error as error:
            sys.exit(f"kjit: {error}")
    os.execve(program, [source.removesuffix(".cu"), *arguments], os.environ)


if __name__ == "__main__":
    hook = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [hook, os.environ.get("PYTHONPATH")]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        if sys.argv[1].endswith(".cu"):
            _run_cuda_source(sys.argv[1], sys.argv[2:])
        _put_shims_in_place()
        command = _command_for(sys.argv[1:])
        os.execv(command[0], command)
    except OSError as error:
        print(f"kjit: can't run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        sys.exit(126)
