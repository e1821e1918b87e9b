"""kjit check"""

from __future__ import annotations

import json
import sys
from typing import Any

from kjit._commands.arguments import Options, describe, run_command


def _describe_file(file: dict[str, Any]) -> str:
    line = f"{file['path']}: {' with '.join(filter(None, [file['route'], file['device_compiler']]))}"
    line += f" ({file['reason']})" if file["reason"] else ""
    line += f"; {file['functions']} host functions compared" if file["functions"] else ""
    return line + (f"; {file['identical_kernels']} of {file['kernels']} kernels identical" if file["kernels"] else "")


def _check(options: Options, operands: list[str]) -> None:
    from kjit.cpp_extension._daemon import ask

    reply = ask("check", describe(options, operands))
    reply.pop("notices", None)
    if options["json"]:
        print(json.dumps(reply, indent=2))
    else:
        lines = [_describe_file(file) for file in reply["files"]]
        lines += [f"{difference['path']}: differs: {difference['what']}" for difference in reply["differences"]]
        lines += [f"note: {note}" for note in reply["notes"]]
        verdict = "No difference was found from" if reply["same"] else "kjit's build differs from"
        print(*lines, f"{verdict} PyTorch's.", sep="\n")
    sys.exit(0 if reply["same"] else 1)


if __name__ == "__main__":
    run_command(_check)
