"""Winners in a fleet's store (docs/fleet.md). Like a local one, each counts only while its module's key holds."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path

from kjit._tune.store import ask_daemon


def question_for(source: str | os.PathLike[str], *rest: object) -> str | None:
    """None when there is no store. A file counts by its name and text, so that its folder doesn't matter."""
    if not os.environ.get("KJIT_REMOTE"):
        return None
    try:
        text = source if isinstance(source, str) else [Path(source).name, Path(source).read_bytes()]
    except OSError:
        return None  # compiling it will say why
    return hashlib.sha256(json.dumps([text, rest], default=repr).encode()).hexdigest()


def recall(question: str | None) -> tuple[str, float, str] | None:
    """Gives the configuration, seconds and module key."""
    if not question or not (text := ask_daemon("tuning_find", question=question)["record"]):
        return None
    record = json.loads(text)
    return record["config"], record["seconds"], record["module"]


def share(question: str | None, kernel: str, config: str, seconds: float, module_key: str) -> None:
    if question:
        record = json.dumps({"config": config, "seconds": seconds, "module": module_key})
        ask_daemon("tuning_share", question=question, name=kernel, record=record)
