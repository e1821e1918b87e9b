"""tests/cases/add2 by the manual's setup.py, Makefile and CMakeLists.txt. Each must work without kjit."""

import copy
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch.utils.cpp_extension

import kjit.cpp_extension
from extension_support import needs_nvcc, python, write
from support import BUILD, CASES, ROOT

pytestmark = needs_nvcc

PAGE = (ROOT / "docs/shipping.md").read_text()
SETUP, MAKEFILE, CMAKE = (PAGE.partition(f"```{tag}\n")[2].partition("```")[0] for tag in ("python", "make", "cmake"))
LINKS_LIBKJIT = "add_executable(version version.c)\ntarget_link_libraries(version kjit::kjit)\n"

USE = """
import importlib.util, sys, torch
assert not importlib.util.find_spec("kjit")
path, how, launch = sys.argv[1:]
if how == "import":
    sys.path.insert(0, path.rpartition("/")[0])
    from add2 import pairsum
else:
    torch.ops.load_library(path)
    pairsum = torch.ops.pairs.pairsum
assert str(torch.ops.pairs.pairsum.default._schema).endswith("int _3) -> ()")
if launch == "True":
    x, y, out = torch.rand(3, 5000, device="cuda")
    pairsum(out, x, y, 5000)
    assert torch.equal(out, x + y)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "add 2"
    shutil.copytree(CASES / "add2", folder, copy_function=shutil.copyfile)
    for path in [folder, *folder.iterdir()]:
        path.chmod(0o755)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;9.0+PTX")
    monkeypatch.setenv("KJIT_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")
    return folder


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compiles():
    return json.loads(run("kjit", "cache", "stats", "--json"))["compiles"]


def by_setup(folder):
    write(folder, {"setup.py": SETUP})
    run(sys.executable, "setup.py", "bdist_wheel")
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    return next(folder.glob("installed/add2*.so"))


def by_make(folder):
    write(folder, {"Makefile": MAKEFILE})
    run("make")
    return folder / "add2.so"


def by_cmake(folder):
    if not shutil.which("cmake"):
        pytest.skip("CMake is not installed")
    program = "#include <kjit.h>\nint main(void) { return kjit_int(0).as.integer; }"
    write(folder, {"CMakeLists.txt": CMAKE + LINKS_LIBKJIT, "version.c": program})
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={BUILD}")
    run("cmake", "--build", "out")
    run("out/version")
    return folder / "out/add2.so"


def fatbin_members(library):
    """The kind (1 for PTX, 2 for a cubin) and architecture of each image."""
    data = library.read_bytes()
    at = data.index(struct.pack("<IHH", 0xBA55ED50, 1, 16)) + 16
    end, members = at + struct.unpack_from("<Q", data, at - 8)[0], set()
    while at < end:
        kind, header, size, architecture = struct.unpack_from("<H2xIQ12xI", data, at)
        members.add((kind, architecture))
        at += header + size
    return members


@pytest.mark.parametrize("launch", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("way", [by_setup, by_make, by_cmake])
def test_the_library_stands_alone(project, way, launch):
    library = way(project)
    assert fatbin_members(library) == {(2, 80), (2, 90), (1, 90)}
    for how in ("import", "load_library"):
        python(USE, library, how, launch, PYTHONPATH="", PATH="/usr/bin:/bin")


@pytest.mark.gpu
def test_ptx_alone_runs(project, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5+PTX")
    python(USE, by_make(project), "import", True, PYTHONPATH="")


@pytest.mark.parametrize("kind", ["CppExtension", "CUDAExtension"])
@pytest.mark.parametrize("options", [{}, {"py_limited_api": True, "libraries": ["m"], "include_dirs": ["include"]}])
def test_extensions_are_described_as_pytorch_describes_them(kind, options):
    ours, theirs = (
        getattr(home, kind)("a", ["a.cu"], **copy.deepcopy(options))
        for home in (kjit.cpp_extension, torch.utils.cpp_extension)
    )
    assert (ours.libraries, ours.language) == (theirs.libraries, theirs.language)
    for folders in ("include_dirs", "library_dirs"):
        assert [*map(os.path.realpath, getattr(ours, folders))] == [*map(os.path.realpath, getattr(theirs, folders))]


def test_options_and_a_package_that_is_left_to_pytorch(project):
    setup = """
        import sys
        from setuptools import setup
        from kjit.cpp_extension import BuildExtension, CppExtension
        setup(name="p", ext_modules=[CppExtension("p.q", [sys.argv.pop(1)])],
              cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)})
        print("torch" in sys.modules)
    """
    write(project, {"setup.py": setup, "a.cpp": "int a;", "b.c": "int b;"})
    for source, imports_torch in (("a.cpp", False), ("b.c", True)):
        printed = run(sys.executable, "setup.py", source, "build_ext", "--build-lib", f"from-{source}")
        assert printed.split()[-1] == str(imports_torch)
        assert (project / f"from-{source}/p/q.so").exists()


def test_a_clean_rebuild_compiles_nothing(project):
    by_setup(project)
    before = compiles()
    for folder in ("build", "dist", "installed"):
        shutil.rmtree(project / folder)
    assert by_setup(project).exists()
    assert compiles() == before


@pytest.mark.parametrize("way", [by_make, by_cmake])
def test_the_depfile_names_headers(project, way):
    command = ["make"] if way is by_make else ["cmake", "--build", "out"]
    library = way(project)
    made = library.stat().st_mtime_ns
    run(*command)
    assert library.stat().st_mtime_ns == made
    (project / "include/pairsum.h").write_text("#error edited\n")
    failed = subprocess.run(command, capture_output=True, text=True)
    assert "pairsum.h:1" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_ide(project):
    (project / "compile_commands.json").write_text('[{"file": "/other.c", "directory": "/", "command": "cc"}]')
    launch = json.loads(run("kjit", "ide", "add2", "binding/ops.cpp", "kernel/pairsum.cu", "-Iinclude"))
    assert [entry["type"] for entry in launch["configurations"]] == ["cppdbg", "cuda-gdb"]
    other, host, device = json.loads((project / "compile_commands.json").read_text())
    assert (other["file"], host["file"]) == ("/other.c", str(project / "binding/ops.cpp"))
    run(*host["arguments"], "-E", "-o", os.devnull)
    run(*device["arguments"], "-o", os.devnull)
