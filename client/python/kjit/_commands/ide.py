"""kjit ide"""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from kjit._commands.arguments import Options, describe, run_command


def _launch_configurations() -> dict[str, Any]:
    common = {"request": "launch", "program": sys.executable, "cwd": "${workspaceFolder}"}
    host = {
        "name": "Python with gdb",
        "type": "cppdbg",
        **common,
        "args": ["${file}"],
        "MIMode": "gdb",
        "miDebuggerPath": shutil.which("gdb") or "gdb",
        "setupCommands": [{"text": "-enable-pretty-printing"}, {"text": "set breakpoint pending on"}],
    }
    device = {"name": "Python with cuda-gdb", "type": "cuda-gdb", **common, "args": "${file}"}
    return {"version": "0.2.0", "configurations": [host, device]}


def _write(options: Options, operands: list[str]) -> None:
    from kjit.cpp_extension._daemon import ask

    commands = ask("commands", describe(options, operands))["commands"]
    path, files = Path(options.get("output", "compile_commands.json")), {command["file"] for command in commands}
    try:
        others = (
            [command for command in json.loads(path.read_bytes()) if command["file"] not in files]
            if path.exists()
            else []
        )
    except (ValueError, TypeError, KeyError):
        sys.exit(f"kjit: {path} is not a compilation database, so it is left alone; choose another with -o")
    path.write_text(json.dumps(others + commands, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    print(f"Wrote {path}. For .vscode/launch.json:", file=sys.stderr)
    print(json.dumps(_launch_configurations(), indent=2))


if __name__ == "__main__":
    run_command(_write)
