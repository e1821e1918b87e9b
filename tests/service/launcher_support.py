"""What the tests of kjit nvcc and kjit c++ share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from service_support import run

NVCC = shutil.which("nvcc") or shutil.which("nvcc", path=Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
needs_nvcc = pytest.mark.skipif(not NVCC, reason="nvcc is not installed")


class Launch:
    """One command through kjit, and what the log says became of it."""

    def __init__(self, folder, *words, **variables):
        log = folder / "kjit.log"
        log.write_text("")
        done = run(*words, cwd=folder, KJIT_LOG=log, **variables)
        self.said, self.log = (done.returncode, done.stdout, done.stderr), log.read_text()
        self.was_hit, self.was_left = "found compilation" in self.log, "leaving this to" in self.log
        self.stages = re.findall(r"made stage .* \((.*)\)", self.log)


def plain(folder, *words, **variables):
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, env={**os.environ, **variables})
    return done.returncode, done.stdout, done.stderr


def take(folder, *names):
    contents = [(folder / name).read_bytes() for name in names]
    for name in names:
        (folder / name).unlink()
    return contents


def section(folder, name, part):
    subprocess.run(["objcopy", "-O", "binary", "-j", part, name, "section"], cwd=folder, check=True)
    return take(folder, "section")[0]
