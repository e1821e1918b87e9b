"""Runs a program over recording_cudart.c, which shows the kernel and module that each call would reach on a GPU."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from extension_support import python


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


def calls_reached(runtime, folder, code, *arguments, **environment):
    settings = {"LD_PRELOAD": str(runtime), "MODULES": str(folder), "TORCH_CUDA_ARCH_LIST": "9.0", **environment}
    printed = python(code, *arguments, **settings).stdout
    lines = [line.split()[1:] for line in printed.splitlines() if line.startswith("reached ")]
    return [Reached(call, kernel, Path(module), count) for call, kernel, module, count in lines]
