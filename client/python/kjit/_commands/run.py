"""kjit run: every interpreter below the command patches PyTorch's loader as soon as that is imported.

The patch travels in PYTHONPATH, so it reaches child processes too, and PyTorch is not imported early: a script may set
CUDA_VISIBLE_DEVICES first.
"""

from __future__ import annotations

import os
import shutil
import signal
import sys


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


if __name__ == "__main__":
    hook = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [hook, os.environ.get("PYTHONPATH")]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        command = _command_for(sys.argv[1:])
        os.execv(command[0], command)
    except OSError as error:
        print(f"kjit: can't run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        sys.exit(126)
