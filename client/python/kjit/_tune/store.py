"""Winners, as tuned/<hash>.json in the cache folder. The hash covers the format, the device and the whole question.

A file holds {"format": 1, "config": text, "seconds": number, "module": key}. The module's key covers headers and the
compiler, so a winner counts only while compiling it still gives that key.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from kjit import _native

FORMAT = 1


def ask_daemon(operation: str, **members: object) -> Any:
    header = {"op": operation, **{name: value for name, value in members.items() if value}}
    return json.loads(_native.request(json.dumps(header)))


def path_for(question: object) -> Path:
    digest = hashlib.sha256(json.dumps([FORMAT, question], default=repr).encode()).hexdigest()[:32]
    return Path(ask_daemon("status")["cache_dir"], "tuned", f"{digest}.json")


def recall(path: Path) -> tuple[str, float, str] | None:
    """Gives the configuration, seconds and module key. A damaged file costs a search."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["format"] == FORMAT:
            return record["config"], float(record["seconds"]), record["module"]
    return None


def remember(path: Path, config: str, seconds: float, module_key: str) -> None:
    """A cache folder that can't be written costs a later search, never this one."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump({"format": FORMAT, "config": config, "seconds": seconds, "module": module_key}, file)
        Path(file.name).chmod(0o644)  # an image's cache is read by other users
        Path(file.name).replace(path)
