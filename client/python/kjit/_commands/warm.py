"""kjit warm"""

from __future__ import annotations

import json
import os
import time

from kjit._commands.arguments import Options, run_command


def _warm(options: Options, operands: list[str]) -> None:
    from kjit.cpp_extension._daemon import ask
    from kjit.cpp_extension._installation import describe_torch

    start = time.perf_counter()
    torch = describe_torch()
    empty = {"name": "warm", "sources": [{"path": os.devnull, "text": ""}], "with_cuda": torch["has_cuda"]}
    reply = ask("warm", {**empty, "full": "full" in options})
    seconds = time.perf_counter() - start
    if options.get("json"):
        print(json.dumps({"torch": torch["version"], "compiles": reply["compiles"], "seconds": seconds}))
    else:
        print(f"Ready for extensions of PyTorch {torch['version']} ({seconds:.1f} s).")


if __name__ == "__main__":
    run_command(_warm)
