"""Runs a program over recording_cudart.c, which shows the kernel and module that each call would reach on a GPU."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Reached(NamedTuple):
    call: str
    kernel: str
    module: Path
    registrations: str

    def kernels(self):
        listed = subprocess.run(["readelf", "-sW", self.module], capture_output=True, text=True, check=True).stdout
        return {line.split()[-1] for line in listed.splitlines() if " FUNC " in line and " UND " not in line}

    def instructions(self):
        command = ["readelf", "-x", f".text.{self.kernel}", self.module]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def run_recorded(runtime, folder, command, **environment):
    """The finished process, and the calls that it made."""
    settings = {**os.environ, "LD_PRELOAD": str(runtime), "MODULES": str(folder), **environment}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    lines = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("reached ")]
    return done, [Reached(call, kernel, Path(module), count) for call, kernel, module, count in lines]


def calls_reached(runtime, folder, code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done, calls = run_recorded(runtime, folder, command, **{"TORCH_CUDA_ARCH_LIST": "9.0", **environment})
    assert done.returncode == 0, done.stderr
    return calls
