"""Finding PyTorch's flags and CUDA's parts, in installations that are laid out here from links to the real ones."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import ROOT

PACKAGES = Path(sysconfig.get_path("purelib"))
TORCH, WHEELS = PACKAGES / "torch", PACKAGES / "nvidia/cu13"
pytestmark = pytest.mark.skipif(not (WHEELS / "lib/libnvrtc.so.13").exists(), reason="needs PyTorch for CUDA 13")


def link_all(source, folder, but=()):
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.name not in (*but, "__pycache__"):
            (folder / path.name).symlink_to(path)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def python(code, *search_path, **variables):
    path = os.pathsep.join([*map(str, search_path), os.environ["PYTHONPATH"]])
    environment = {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def torch_with_loader(packages, addition, but=()):
    link_all(TORCH, packages / "torch", but=("utils", *but))
    link_all(TORCH / "utils", packages / "torch/utils", but=["cpp_extension.py"])
    loader = (TORCH / "utils/cpp_extension.py").read_text().replace("'-std=c++17'", '"-std=" + "c++20"')
    put(packages / "torch/utils/cpp_extension.py", loader + addition)


COMMANDS = """
import json, sys
from kjit.cpp_extension._daemon import ask
reply = ask("commands", {"name": "a", "sources": [{"path": name, "text": ""} for name in ("a.cpp", "a.cu")]})
assert "torch" not in sys.modules
print(json.dumps([command["arguments"] for command in reply["commands"]]))
"""


def test_a_distributors_loader_is_asked(tmp_path):
    """Its headers are in the prefix, as conda's are, and no flag is spelled as in the wheel's source."""
    packages = tmp_path / "lib/python3/site-packages"
    addition = f"""
COMMON_NVCC_FLAGS.append("-D" + "PATCHED")
include_paths = lambda *_: ["{tmp_path}/include", "{tmp_path}/include/torch/csrc/api/include", "/missing"]
"""
    torch_with_loader(packages, addition, but=["include"])
    link_all(TORCH / "include", tmp_path / "include")
    done = python(COMMANDS, packages, TORCH_CUDA_ARCH_LIST="9.0")
    if "install a CUDA toolkit" in done.stderr:
        pytest.skip("there is no nvcc to name in the commands")
    host, device = json.loads(done.stdout or pytest.fail(done.stderr))
    assert {"-std=c++20", f"{tmp_path}/include"} <= {*host} & {*device}
    assert {"-DPATCHED", "--expt-relaxed-constexpr"} <= {*device} - {*host}


def test_a_loader_that_cannot_be_asked_is_an_error(tmp_path):
    torch_with_loader(tmp_path, "\ndel _write_ninja_file_to_build_library\n")
    printed = python(COMMANDS, tmp_path).stderr
    assert "could not be asked for its compiler flags" in printed
    assert "_write_ninja_file_to_build_library" in printed


def test_the_smallest_request_of_protocol_1():
    from kjit import _native

    request = {
        "op": "commands",
        "name": "a",
        "sources": [{"path": "a.cpp", "text": ""}],
        "torch": {"root": str(TORCH), "abi_flags": ["-DGIVEN"], "cxx11_abi": True},
        "python": {"include_dir": sysconfig.get_path("include", scheme="posix_prefix")},
    }
    (command,) = json.loads(_native.request(json.dumps(request)))["commands"]
    assert {"-DGIVEN", f"{TORCH}/include"} <= set(command["arguments"])


def compiled_with(packages, **variables):
    """The key of a kernel, and the notices."""
    unset = {name: value for name, value in os.environ.items() if name not in ("CUDA_HOME", "CUDA_PATH")}
    done = subprocess.run(
        ["kjit", "compile", ROOT / "kernels/vector_add.cu", "-t", "sm_90", "--json"],
        env={**unset, "KJIT_PACKAGE_DIRS": str(packages), **{name: str(value) for name, value in variables.items()}},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["key"], done.stderr


@pytest.mark.parametrize("header", ["cub/version.cuh", "cuda/std/detail/__config", "crt/host_defines.h"])
def test_every_part_of_a_second_toolkit_is_in_the_key(tmp_path, header):
    put(tmp_path / "include/cuda_runtime_api.h", "#define CUDART_VERSION 13000\n")
    keys = [compiled_with(PACKAGES)[0], compiled_with(PACKAGES, CUDA_HOME=tmp_path)[0]]
    for version in (1, 2):
        put(tmp_path / "include" / header, f"// {version}\n")
        keys.append(compiled_with(PACKAGES, CUDA_HOME=tmp_path)[0])
    assert len(set(keys)) == 4


def nvrtc_for(packages, **environment):
    from kjit import _native

    request = {"op": "doctor", "package_dirs": [str(packages)], "env": {"PATH": "/usr/bin:/bin", **environment}}
    return json.loads(_native.request(json.dumps(request)))["parts"]["nvrtc"]


def test_nvrtc_in_a_conda_environment_without_nvcc(tmp_path):
    packages = tmp_path / "lib/python3.12/site-packages"
    for folder in (packages, tmp_path / "conda-meta"):
        folder.mkdir(parents=True)
    for name in ("libnvrtc.so.12", "libnvrtc-builtins.so.12.1"):
        put(tmp_path / "lib" / name, "")
    assert nvrtc_for(packages) == f"12.1 at {tmp_path}/lib/libnvrtc.so.12"
    assert str(packages) in python("import kjit._paths as p; print(p.package_dirs())", packages).stdout


def test_pytorchs_own_major_version_is_preferred_and_another_is_announced(tmp_path):
    put(tmp_path / "torch/version.py", "__version__ = '2.7.0'\ncuda: Optional[str] = '11.8'\n")
    link_all(PACKAGES / "nvidia", tmp_path / "nvidia", but=["cuda_nvrtc"])
    assert "PyTorch is for CUDA 11, and no NVRTC of that version was found" in compiled_with(tmp_path)[1]
    for name in ("libnvrtc.so.11.2", "libnvrtc-builtins.so.11.8"):
        put(tmp_path / "nvidia/cuda_nvrtc/lib" / name, "")
    assert nvrtc_for(tmp_path).startswith(f"11.8 at {tmp_path}")


def test_a_pytorch_with_no_nvidia_folder_beside_it_is_searched(tmp_path):
    put(tmp_path / "torch/version.py", "")
    assert str(tmp_path) in python("import kjit._paths as p; print(p.package_dirs())", tmp_path).stdout
