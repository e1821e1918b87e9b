"""A command's line, as client/cli has read it: the options as JSON, then the operands."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

from kjit._errors import Error

Options = dict[str, Any]


def _flags(options: Options, name: str) -> list[str]:
    try:
        return [flag for line in options.get(name, ()) for flag in shlex.split(line)]
    except ValueError as error:
        print(f"kjit: can't split --{name}: {error}", file=sys.stderr)
        sys.exit(2)


def describe(options: Options, operands: list[str]) -> dict[str, Any]:
    """The request for an extension that is given as NAME SOURCES..."""
    name, *sources = operands
    macros = [f"-D{macro}" for macro in options.get("define", ())]
    return {
        "name": name,
        "sources": [{"path": os.path.abspath(source)} for source in sources],
        "include_dirs": [os.path.abspath(folder) for folder in options.get("include", ())],
        "cflags": macros + _flags(options, "cflags"),
        "cuda_cflags": macros + _flags(options, "cuda-cflags"),
        "ldflags": _flags(options, "ldflags"),
        "portable": True,
    }


def run_command(command: Callable[[Options, list[str]], None]) -> None:
    try:
        command(json.loads(sys.argv[1]), sys.argv[2:])
    except (Error, OSError) as error:
        sys.exit(f"kjit: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"kjit: {sys.executable} has no {error.name}; KJIT_PYTHON names the interpreter")
