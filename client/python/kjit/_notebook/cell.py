"""What the magics need to know of a cell's C++."""

from __future__ import annotations

import json
import re
import sys

from kjit import _native
from kjit._errors import Error

_COMMENTS_AND_STRINGS = re.compile(r'//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|\'(?:\\.|[^\'\\\n])\'')
_MAIN = re.compile(r"\b(?:int|auto)\s+main\s*\(")
_LAUNCH = re.compile(r"<<\s*<|\b(?:cuda|hip)Launch\w*Kernel")


def code_of(cell: str) -> str:
    """Without its comments and literals."""
    return _COMMENTS_AND_STRINGS.sub(" ", cell)


def has_main(cell: str) -> bool:
    return bool(_MAIN.search(code_of(cell)))


def _finds(family: str) -> bool:
    try:
        _native.request(json.dumps({"op": "device", "target": family}))
    except Error:
        return False
    return True


def warn_if_launches_have_no_gpu(cell: str) -> None:
    """A failed <<<...>>> raises nothing, and most cells never ask for its error."""
    if _LAUNCH.search(code_of(cell)) and not _finds("cuda") and not _finds("hip"):
        print(
            "kjit: no GPU was found, so this cell's launches will do nothing. A %%kernel cell can run on the CPU.",
            file=sys.stderr,
        )
