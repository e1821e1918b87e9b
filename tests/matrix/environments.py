"""Makes a row's environment with micromamba and pip. One that is already made from the same packages is kept."""

import os
import shlex
import shutil
import subprocess

PIP = ["-m", "pip", "install", "--quiet", "--no-compile", "--no-cache-dir", "--root-user-action=ignore"]


def create_with_conda(prefix, *arguments):
    shutil.rmtree(prefix, ignore_errors=True)
    command = ["micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix, "--channel", "conda-forge"]
    # Without a driver, micromamba offers no CUDA build of PyTorch.
    subprocess.run([*command, *arguments], env={**os.environ, "CONDA_OVERRIDE_CUDA": "12.9"}, check=True)


def create(row, prefix):
    stamp, packages = prefix / "matrix-packages.txt", f"{row.conda}\n{row.pip}\n"
    if stamp.exists() and stamp.read_text() == packages:
        return
    create_with_conda(prefix, "pip", *row.conda.split())
    subprocess.run([prefix / "bin/python", *PIP, "pytest", "numpy", "setuptools", *row.pip.split()], check=True)
    stamp.write_text(packages)


def install_kjit(row, prefix, wheel):
    """The version doesn't tell one build from another, so the earlier one is removed first."""
    python = prefix / "bin/python"
    subprocess.run([python, "-m", "pip", "uninstall", "--yes", "kjit"], capture_output=True, check=True)
    subprocess.run([python, *PIP, f"{wheel}[{row.extra}]" if row.extra else wheel], check=True)


def in_namespace(*preparations):
    """The start of a command that can't see the machine's own CUDA. The preparations, shell lines, affect it alone."""
    toolkits = {os.path.realpath(path) for path in ("/usr/local/cuda", "/opt/cuda") if os.path.isdir(path)}
    lines = [*(f"mount -t tmpfs none {shlex.quote(path)}" for path in toolkits), *preparations, 'exec "$@"']
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", " && ".join(lines), "sh"]


def activated(prefix):
    return [*in_namespace(), shutil.which("micromamba"), "run", "--prefix", prefix]
