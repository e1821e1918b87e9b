"""Runs suite.py on the installed wheel in each row's environment, and prints the manual's table of platforms.

Usage: run.py WHEEL FOLDER [ROW...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from environments import activated, create, install_kjit
from rows import ROWS

HERE = Path(__file__).resolve().parent
COLUMNS = ["row", "Python", "PyTorch", "NVRTC", "nvcc", "compiler", "passed", "skipped", "failed", "on a GPU"]


def run_suite(start, variables, folder):
    """In a folder away from the checkout, with an empty cache and none of the caller's settings."""
    shutil.copy(HERE / "suite.py", folder)
    shutil.copytree(HERE.parent / "cases", folder / "cases")
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "KJIT_CACHE_DIR": f"{folder}/cache", **variables}
    command = [*start, "python", "-m", "pytest", "-q", "-rs", "--tb=short", "--junitxml=results.xml"]
    subprocess.run([*command, "suite.py"], cwd=folder, env=variables, check=False)


def outcome(name, folder):
    counts = ElementTree.parse(folder / "results.xml").find("testsuite").attrib
    failed, skipped = int(counts["failures"]) + int(counts["errors"]), int(counts["skipped"])
    described = folder / "platform.json"
    platform = json.loads(described.read_text()) if described.exists() else {}
    passed = int(counts["tests"]) - failed - skipped
    return {"row": name, **platform, "passed": passed, "skipped": skipped, "failed": failed}


def finish(results):
    print(f"\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for result in results:
        print(f"| {' | '.join(str(result.get(column, '?')) for column in COLUMNS)} |")
    sys.exit(any(result["failed"] or not result["passed"] for result in results))


def main(wheel, environments, *names):
    unknown = set(names) - {row.name for row in ROWS}
    if unknown:
        sys.exit(f"there is no row {', '.join(unknown)}; the rows are {', '.join(row.name for row in ROWS)}")
    results = []
    for row in (row for row in ROWS if row.name in names or not names):
        print(f"== {row.name}", flush=True)
        prefix = Path(environments, row.name).resolve()
        create(row, prefix)
        install_kjit(row, prefix, os.path.abspath(wheel))
        variables = {"CXX": row.compiler} if row.compiler else {}
        variables |= {"LD_LIBRARY_PATH": f"{prefix}/lib"} if row.has_newer_compiler else {}
        with tempfile.TemporaryDirectory() as folder:
            run_suite(activated(prefix), variables, Path(folder))
            results.append(outcome(row.name, Path(folder)))
    finish(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
