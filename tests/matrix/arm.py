"""Runs suite.py on the aarch64 wheel under qemu-user, over glibc 2.28. Usage: arm.py WHEEL TOOLCHAIN FOLDER

Python, PyTorch, NVRTC and kjit are Arm programs. The C++ compiler is the wheel's cross compiler, and runs natively.
Needs Linux 6.7 or later, where a user namespace can have binary formats of its own.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import PIP, create_with_conda, in_namespace
from run import finish, outcome, run_suite

# pip judges markers by its own machine and Python, so dependencies are not followed, and are listed here.
PACKAGES = """
    torch==2.7.1 filelock typing_extensions sympy mpmath==1.3.0 networkx jinja2 markupsafe fsspec numpy setuptools
    pytest pluggy iniconfig packaging pygments exceptiongroup tomli
"""
PLATFORMS = ["manylinux_2_28_aarch64", "manylinux_2_17_aarch64", "manylinux2014_aarch64"]
# For binfmt_misc: an ELF file whose e_machine, at offset 18, is 183.
ELF_FOR_ARM = r":arm:M::\x7fELF" + r"\x00" * 14 + r"\xb7\x00:\xff\xff\xff\xff" + r"\x00" * 14 + r"\xff\xff"


def install(site, *packages):
    foreign = ["--only-binary=:all:", "--python-version=3.10", *(f"--platform={name}" for name in PLATFORMS)]
    subprocess.run([sys.executable, *PIP, *foreign, "--upgrade", "--target", site, *packages], check=True)


def alias(path, *command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def prepare(prefix, wheel):
    site = prefix / "lib/python3.10/site-packages"
    if not (site / "torch").exists():
        create_with_conda(prefix, "--platform", "linux-aarch64", "python=3.10", "libstdcxx")
        install(site, "--no-deps", *PACKAGES.split())
        install(site, f"{wheel}[cuda12]")
    install(site, wheel)
    alias(prefix / "bin/kjit", "python", "-m", "kjit")


def emulated(prefix, toolchain):
    """The start of a command within which Arm programs run, and the machine's own CUDA is hidden."""
    formats = "/proc/sys/fs/binfmt_misc"
    system = toolchain / "compiler/aarch64-conda-linux-gnu/sysroot"  # QEMU_LD_PREFIX would not reach the daemon
    emulator = alias(prefix / "emulate", shutil.which("qemu-aarch64"), "-L", system)
    rule = shlex.quote(f"{ELF_FOR_ARM}:{emulator}:")
    return in_namespace(f"mount -t binfmt_misc none {formats}", f"printf %s {rule} > {formats}/register")


def main(wheel, toolchain, prefix):
    prepare(prefix, wheel)
    variables = {
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "CXX": f"{toolchain}/compiler/bin/aarch64-conda-linux-gnu-g++",
        "LD_LIBRARY_PATH": f"{prefix}/lib",  # for libstdc++, which a real system has beside glibc
    }
    with tempfile.TemporaryDirectory() as folder:
        run_suite(emulated(prefix, toolchain), variables, Path(folder))
        finish([outcome("arm", Path(folder))])


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
