"""Has make build everything, and puts the programs, the library and the headers inside the package."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

HEADER = Path("include/kjit.h").read_text(encoding="utf-8")


class BuildWithMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        build = Path(self.build_temp)
        headers = os.environ.get("KJIT_PYTHON_INCLUDE", sysconfig.get_path("include"))  # another's, in a cross build
        settings = [f"BUILD={build}", f"PYTHON_INCLUDE={headers}"]
        flags = f"CFLAGS={os.environ.get('CFLAGS', '-O2')}"
        subprocess.run(["make", f"-j{len(os.sched_getaffinity(0))}", "all", "python", flags, *settings], check=True)
        native = Path(self.get_ext_fullpath(extension.name))
        for folder in ("bin", "include", "lib", "share"):
            shutil.copytree(build / folder, native.parent / folder, dirs_exist_ok=True)
        # A wheel holds no links, so the linker is pointed to the library by a script.
        link = native.parent / "lib/libkjit.so"
        link.write_text(f"INPUT({(build / 'lib/libkjit.so').readlink()})\n", encoding="utf-8")
        shutil.copy(build / "python/kjit/_native.abi3.so", native)
        # The licences of the libraries that auditwheel will add.
        for notice in map(Path, filter(None, os.environ.get("KJIT_NOTICES", "").split(os.pathsep))):
            shutil.copy(notice, native.parent / f"share/kjit/{notice.parent.name}.copyright")


setup(
    version=re.findall(r'#define KJIT_VERSION "(.*)"', HEADER)[0],
    package_dir={"": "client/python"},
    packages=find_packages("client/python"),
    ext_modules=[Extension("kjit._native", [], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={"bdist_wheel": {"py_limited_api": "cp310"}, "build": {"build_base": "build-wheel"}},
)
