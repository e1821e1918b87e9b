"""Builds the manylinux_2_28 wheel for one architecture. Usage: manylinux.py ARCHITECTURE TOOLCHAIN_FOLDER DIST

Both architectures are cross-built in the same way, so no container is needed. The toolchain's folder holds:
  compiler/   conda-forge's GCC for the target, over glibc 2.28
  target/     conda-forge's builds for the target: Python 3.10, libuv, SQLite, libstdc++, libcurl, libsodium and zstd
  debian/     Debian's builds for the target of Jansson, xxHash and hiredis, which need no later glibc; and all licences
auditwheel copies the libraries into the wheel, and says which glibc it needs.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

NAMES = {"x86_64": ("linux-64", "amd64"), "aarch64": ("linux-aarch64", "arm64")}  # conda's and Debian's
SQLITE = {"x86_64": "libsqlite=3.50", "aarch64": "libsqlite=3.52"}  # later builds need ICU, of 40 MB
BUNDLED = ["libjansson4", "libxxhash0", "libuv1", "libsqlite3-0"]
STORE_LIBRARIES = ["libcurl=8.18", "libsodium", "zstd"]
BUNDLED += ["libcurl4", "libhiredis0.14", "libsodium23", "libzstd1"]
BUNDLED += ["libssl3", "libnghttp2-14", "libssh2-1", "libkrb5-3", "libkeyutils1"]  # which libcurl needs


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> None:
    subprocess.run(command, cwd=cwd, env={**os.environ, **variables}, check=True)


def install_from_conda(prefix: Path, *arguments: str) -> None:
    if not any(prefix.glob("conda-meta/*.json")):
        shutil.rmtree(prefix, ignore_errors=True)
        run("micromamba", "create", "--yes", "--quiet", "--no-pyc", "-p", prefix, "-c", "conda-forge", *arguments)


def unpack_from_debian(folder: Path, architecture: str) -> None:
    """apt keeps its lists here, so the machine's own packages and architectures stay as they are."""
    if (folder / "usr").exists():
        return
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = [f"Dir::State::Lists={folder}/lists", "Dir::State::status=/dev/null", f"Dir::Cache={folder}"]
    settings += [f"APT::Architecture={architecture}", f"APT::Architectures={architecture}", "APT::Sandbox::User="]
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    run(*apt, "update")
    run(*apt, "download", *BUNDLED, "libjansson-dev", "libxxhash-dev", "libhiredis-dev", cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)


def repair(wheel: Path, architecture: str, libraries: list[Path]) -> Path:
    """For another architecture than its own, auditwheel can only choose the tag itself: the oldest that fits."""
    folder = wheel.parent / "repaired"
    run(
        *(sys.executable, "-m", "auditwheel", "repair", "--plat", "auto", "--wheel-dir", folder, wheel),
        AUDITWHEEL_LD_LIBRARY_PATH=os.pathsep.join(map(str, libraries)),
        PATH=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),  # for patchelf
    )
    (repaired,) = folder.iterdir()
    if min(map(int, re.findall(r"manylinux_2_(\d+)", repaired.name))) > 28:
        sys.exit(f"{repaired} needs more than glibc 2.28")
    tag = f"manylinux_2_28_{architecture}"
    run(sys.executable, "-m", "wheel", "tags", "--platform-tag", tag, repaired)
    return next(folder.glob(f"*-{tag}.whl"))


def build(architecture: str, toolchain: Path, dist: Path) -> None:
    conda_name, debian_name = NAMES[architecture]
    compiler, target, debian, bare = (toolchain / name for name in ("compiler", "target", "debian", "bare"))
    install_from_conda(compiler, f"gxx_impl_{conda_name}=15", f"sysroot_{conda_name}=2.28")
    packages = ["python=3.10", "libuv", SQLITE[architecture], "libstdcxx", *STORE_LIBRARIES]
    install_from_conda(target, "--platform", conda_name, *packages)
    unpack_from_debian(debian, debian_name)
    libraries = [target / "lib", debian / f"usr/lib/{architecture}-linux-gnu"]
    shutil.rmtree(bare, ignore_errors=True)
    dist.mkdir(parents=True, exist_ok=True)
    run(
        *(sys.executable, "-m", "build", "--outdir", bare),
        CC=str(compiler / f"bin/{architecture}-conda-linux-gnu-gcc"),
        CPPFLAGS=f"-isystem {target}/include -isystem {debian}/usr/include",
        LDFLAGS=" ".join(f"-L{folder} -Wl,-rpath-link,{folder}" for folder in libraries),
        KJIT_PYTHON_INCLUDE=f"{target}/include/python3.10",
        KJIT_NOTICES=os.pathsep.join(f"{debian}/usr/share/doc/{name}/copyright" for name in BUNDLED),
        MAKEFLAGS="--silent",
        STORES_PLUGIN="required",
        _PYTHON_HOST_PLATFORM=f"linux-{architecture}",
    )
    shutil.copy(repair(next(bare.glob("*.whl")), architecture, libraries), dist)
    shutil.copy(next(bare.glob("*.tar.gz")), dist)


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve())
