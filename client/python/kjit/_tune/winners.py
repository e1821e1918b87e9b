"""Stored winners. The daemon keeps a record for each question, and shares it with a fleet's store.

A record is {"config": text, "seconds": number, "module": key, "earlier": [more of the same]}. The module's key covers
headers and the compiler, so a winner counts only while compiling it still gives that key. Earlier winners are kept for
checkouts that have the same source and other headers.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kjit import _native

if TYPE_CHECKING:
    from kjit._module import Source

_MOST_KEPT = 4


class Winner(NamedTuple):
    config: str
    seconds: float
    module: str


def ask_daemon(operation: str, **members: object) -> Any:
    header = {"op": operation, **{name: value for name, value in members.items() if value}}
    return json.loads(_native.request(json.dumps(header)))


def winners_in(text: str | None) -> list[Winner]:
    """A damaged record costs a search."""
    try:
        record = json.loads(text or "")
        members = [record, *record.get("earlier", [])]
        return [Winner(each["config"], float(each["seconds"]), each["module"]) for each in members]
    except (ValueError, KeyError, TypeError, AttributeError):
        return []


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()


def _contents(source: Source) -> object:
    """A file counts by its name and text, so that its folder doesn't matter."""
    try:
        return source if isinstance(source, str) else [Path(source).name, Path(source).read_bytes()]
    except OSError:
        return None  # compiling it will say why


class Winners:
    """Those of one question. Both digests are stored formats."""

    def __init__(
        self, source: Source, device: Any, kernel: str, flags: list[Any], include_dirs: list[Any], search: list[Any]
    ) -> None:
        model = device["target"], device["name"]
        place = source if isinstance(source, str) else ["file", os.path.abspath(source)]
        self._kernel = kernel
        self._names = {
            "question": _digest([_contents(source), [*model, kernel, flags, *search]]),
            "file": _digest([1, [*model, place, kernel, flags, include_dirs, *search]])[:32],  # kjit 0.1's, in tuned/
        }
        reply = ask_daemon("tuning_find", local=True, **self._names)
        self._held, self._in_file = winners_in(reply["record"]), winners_in(reply["file_record"])

    def stored(self) -> Iterator[Winner]:
        """This host's first. The fleet's store is asked only if none of those will do."""
        yield from self._held + self._in_file
        if os.environ.get("KJIT_REMOTE"):
            yield from winners_in(ask_daemon("tuning_find", question=self._names["question"])["record"])

    def keep(self, winner: Winner, is_new: bool = False) -> None:
        """Only a new one is uploaded."""
        if winner in self._held and not self._in_file and not is_new:
            return
        others = [each._asdict() for each in self._held + self._in_file if each.module != winner.module]
        record = json.dumps({**winner._asdict(), "earlier": others[: _MOST_KEPT - 1]})
        ask_daemon("tuning_share", name=self._kernel, record=record, local=not is_new, **self._names)
