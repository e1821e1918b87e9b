"""Describes this interpreter and its PyTorch to the daemon, and keeps the record of the last build."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import sysconfig
import time
import warnings
from typing import Any

from kjit import _native
from kjit._errors import BuildTimeoutError, CompileError, Diagnostic, Error, NotFoundError
from kjit._paths import package_dirs
from kjit.cpp_extension._installation import describe_torch, gpus_in_use
from kjit.cpp_extension._record import Build, BuiltFile

Json = dict[str, Any]


_last: Build | None = None
_warned: dict[Any, Any] = {}

_PYTHON = {
    "include_dir": os.path.realpath(sysconfig.get_path("include", scheme="posix_prefix")),
    "executable": sys.executable,
    "version": ".".join(map(str, sys.version_info[:3])),
}


def last_build() -> Build | None:
    """This process's latest successful build."""
    return _last


def ask(operation: str, fields: Json) -> Json:
    """Compilers get the whole environment, as they do from PyTorch."""
    context = {"torch": describe_torch(), "python": _PYTHON, "gpus": gpus_in_use(), "package_dirs": package_dirs()}
    text = json.dumps({"op": operation, **context, **fields, "env": dict(os.environ)}, ensure_ascii=False)
    reply: Json = json.loads(_native.request(text.encode(errors="replace").decode()))
    return reply


def _report(record: Build, reply: Json) -> None:
    for file, given in zip(record.files, reply["files"], strict=True):
        print(f"kjit: {file.path}: {file.route}" + (f" ({file.reason})" if file.reason else ""), file=sys.stderr)
        if not record.cache_hit:
            print(given["log"], end="", file=sys.stderr)
    if explanation := reply.get("explanation"):
        from kjit._notebook.builds import draw_timeline

        print(explanation["text"], end="", file=sys.stderr, flush=True)
        draw_timeline(explanation)
    outcome = "found in the cache" if record.cache_hit else "built"
    print(f"kjit: {record.name} {outcome} in {record.seconds:.3f} s", file=sys.stderr)


def _built_file(given: Json, times: Json) -> BuiltFile:
    found = tuple(map(Diagnostic._from_reply, given.get("warnings", ())))
    return BuiltFile(
        given["path"],
        given["route"],
        given["reason"],
        given.get("device_compiler", ""),
        found,
        given.get("lazy", False),
        seconds=times.get("seconds", 0.0),
        stages=times.get("stages", {}),
        waited=times.get("waited", 0.0),
    )


def _warn(record: Build) -> None:
    """They point at the C++ line, and Python's filters show each once."""
    for each in (each for file in record.files for each in file.warnings):
        text = f"{each.message} ({each.hint})" if each.hint else each.message
        warnings.warn_explicit(text, UserWarning, each.file, each.line, module="kjit", registry=_warned)


def _tell_kjit_run(**outcome: object) -> None:
    """One write, so that the lines of several processes don't mix. The file is gone once `kjit run` has ended."""
    if path := os.environ.get("KJIT_RUN_RECORD"):
        with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
            file.write(f"{json.dumps(outcome)}\n".encode())


def _named_error(error: Error, fields: Json, seconds: float, verbose: bool) -> Error:
    heading = f"Error building extension '{fields['name']}':"
    if isinstance(error, CompileError):
        text = str(error)
        if verbose and "lock" in text:  # harnesses retry on that word, and PyTorch's verbose errors quote no code
            print(text, file=sys.stderr)
            kept = [line for line in text.splitlines() if "lock" not in line and line.strip(" \t^~|")]
            text = "\n".join([*kept, "The whole message is printed above."])
        return CompileError(f"{heading}\n{text}", error.log, error.diagnostics)
    if seconds >= fields.get("timeout", float("inf")):
        return BuildTimeoutError(f"{heading}\nthe build was cancelled at its timeout of {fields['timeout']:g} s")
    return Error(f"{heading}\n{error}")


def build_with_record(fields: Json, verbose: bool, is_python_module: bool = True) -> tuple[Json, Build]:
    """Runs the "load" operation, which only builds."""
    global _last
    start = time.perf_counter()
    try:
        reply = ask("load", fields)
    except Error as error:
        seconds = time.perf_counter() - start
        _tell_kjit_run(seconds=seconds)
        raise _named_error(error, fields, seconds, verbose) from None
    times = reply["explanation"]["files"] if "explanation" in reply else [{}] * len(reply["files"])
    _last = record = Build(
        name=fields["name"],
        path=reply["path"],
        cache_hit=reply["cache_hit"],
        seconds=time.perf_counter() - start,
        files=tuple(map(_built_file, reply["files"], times)),
        digest=reply["digest"],
        namespaces=tuple(reply["namespaces"]),
        is_python_module=bool(is_python_module),
        is_standalone=bool(fields.get("standalone")),
        operator_hooks=reply["operator_hooks"],
        origin={"fields": fields, "entry": reply["entry"]},
    )
    _tell_kjit_run(seconds=record.seconds, hit=record.cache_hit, routes=[file.route for file in record.files])
    if verbose:
        _report(record, reply)
    _warn(record)
    return reply, record


def restore(record: Build) -> None:
    """Writes the library again: from the cache, or else by a build, if that gives the same bytes."""
    gone = f"the library of extension '{record.name}' is gone from {record.path} and from the cache"
    with contextlib.suppress(NotFoundError):
        ask("restore", {**record.origin["entry"], "path": record.path})
        return
    try:
        reply = ask("load", record.origin["fields"])
    except Error as error:
        raise Error(f"{gone}, and can't be built again:\n{error}") from None
    if reply["digest"] != record.digest:
        raise Error(f"{gone}, and its sources or compilers have changed: build it again")
    if not os.path.exists(record.path):
        ask("restore", {**reply["entry"], "path": record.path})


def build(fields: Json, verbose: bool) -> Json:
    return build_with_record(fields, verbose)[0]
