"""kjit build"""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path

from kjit._commands.arguments import Options, describe, run_command


def _for_make(path: str) -> str:
    return path.replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")


def _build(options: Options, operands: list[str]) -> None:
    from kjit.cpp_extension._daemon import build, last_build

    output = options["output"]
    reply = build({**describe(options, operands), "output": os.path.abspath(output)}, "verbose" in options)
    inputs = [_for_make(path) for path in reply["inputs"]]
    rules = [f"{_for_make(output)}: {' '.join(inputs)}", *(f"{path}:" for path in inputs)]  # a header may go
    Path(options.get("depfile") or f"{output}.d").write_text("\n".join(rules) + "\n", encoding="utf-8")
    record = last_build()
    if options.get("json") and record:
        print(json.dumps(dataclasses.asdict(record), default=vars))


if __name__ == "__main__":
    run_command(_build)
