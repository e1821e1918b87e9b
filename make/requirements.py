"""Prints the requirements of one of pyproject.toml's extras, so that pip can install them without kjit itself."""

import re
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def requirements(extras: dict[str, list[str]], name: str) -> list[str]:
    found = []
    for requirement in extras[name]:
        if others := re.fullmatch(r"kjit\[(.*)\]", requirement):
            found += [line for other in others[1].split(",") for line in requirements(extras, other.strip())]
        else:
            found.append(requirement)
    return found


if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    print(*requirements(project["optional-dependencies"], sys.argv[1]), sep="\n")
