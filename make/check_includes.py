"""Holds the C code to the order of folders in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Folders in one group are independent of each other.
LAYERS = [
    "include util",
    "protocol",
    "cache",
    "cache/remote",
    "cache/remote/plugin",
    "client/c",
    "client/cli client/python",
    "daemon/support",
    "daemon/syntax",
    "daemon/build",
    "daemon/toolchain",
    "daemon/device",
    "daemon/kernel",
    "daemon/kernel/cuda daemon/kernel/hip daemon/kernel/cpu",
    "daemon/compile/split",
    "daemon/compile",
    "daemon/compile/spec",
    "daemon/compile/headers",
    "daemon/compile/routes",
    "daemon/compile/launcher",
    "daemon/extension/loader",
    "daemon/extension/link daemon/extension/lazy",
    "daemon/extension",
    "daemon/extension/check",
    "daemon/lazy daemon/runner daemon/doctor",
    "daemon/server",
    "daemon",
]
RANKS = {folder: rank for rank, group in enumerate(LAYERS) for folder in group.split()}

# The splitter knows no task, process or extension.
SPLITTER = "daemon/compile/split"
PURE = {SPLITTER, "util", "daemon/support", "daemon/syntax"}
RUNNERS_INTERFACE = "client/c/in_process.h"
MOST_SOURCES = 14


def layer_of(path: Path) -> str | None:
    return next((str(folder) for folder in path.parents if str(folder) in RANKS), None)


def fault_of(source: Path, header: str) -> str | None:
    own, other = layer_of(source), layer_of(Path(header))
    if own is None or other is None or own == other:
        return None
    if RANKS[other] >= RANKS[own]:
        return f"{other} does not come before {own}"
    if own == SPLITTER and other not in PURE:
        return "the splitter must stay pure"
    if own.startswith("daemon") and other.startswith("client") and header != RUNNERS_INTERFACE:
        return f"the daemon sees only {RUNNERS_INTERFACE} of the client"
    return None


def faults() -> Iterator[str]:
    sources = sorted(path for top in RANKS if "/" not in top for path in Path(top).rglob("*.[ch]"))
    sources += sorted(Path("client").rglob("*.[ch]"))
    for source in sources:
        for header in re.findall(r'^#include "(.*)"', source.read_text(encoding="utf-8"), re.MULTILINE):
            if fault := fault_of(source, header):
                yield f"{source}: includes {header}, but {fault}"
    for folder in sorted({source.parent for source in sources}):
        if len(list(folder.glob("*.c"))) > MOST_SOURCES:
            yield f"{folder}: has more than {MOST_SOURCES} .c files"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
