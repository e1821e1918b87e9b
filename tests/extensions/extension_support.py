"""What the tests of extensions share."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from kjit.cpp_extension import last_build, load

SOURCES = Path(__file__).parent / "sources"
NVCC = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin/nvcc"

needs_nvcc = pytest.mark.skipif(not NVCC.exists(), reason="there is no CUDA toolkit, so no exact route for .cu files")
needs_clang = pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")

_numbers = itertools.count()


def unique(stem):
    """Modules and operator namespaces last as long as the process."""
    return f"{stem}_{next(_numbers)}"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return [folder / name for name in files if name.endswith((".cpp", ".cu"))]


def build(folder, files, name=None, **options):
    return load(name or unique("built"), write(folder, files), **options)


def module_with(body, bindings='m.def("f", f);'):
    """Its first line of the user's own is line 2."""
    return f"#include <torch/extension.h>\n{body}\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings} }}\n"


def routes():
    return [file.route for file in last_build().files]


def device_compilers():
    return [file.device_compiler for file in last_build().files]


def python(code, *arguments, check=True, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def by_route(stem, sources, chosen=("lean", "full", "exact"), **options):
    """The same extension by each route. Children fill the cache side by side, as KJIT_ROUTE is one for a process."""
    code = f"import sys, kjit.cpp_extension as k; k.load(sys.argv[1], sys.argv[2:], **{options!r})"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda route: python(code, f"{stem}_{route}", *sources, KJIT_ROUTE=route), chosen))
    modules = {}
    with pytest.MonkeyPatch.context() as patch:
        for route in chosen:
            patch.setenv("KJIT_ROUTE", route)
            modules[route] = load(f"{stem}_{route}", sources, **options)
            assert set(routes()) == {route}
    return modules


def described(value):
    """Equal only for values of the same types and bits."""
    if isinstance(value, torch.Tensor):
        bits = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).tolist()
        return (value.dtype, tuple(value.shape), value.device, value.requires_grad, bits)
    if isinstance(value, list | tuple):
        return (type(value), [described(item) for item in value])
    return (type(value), repr(value))


def outcome(call, *arguments):
    torch.manual_seed(0)
    try:
        return described(call(*arguments))
    except Exception as error:
        return ("raised", type(error), str(error).partition("\n")[0])


def kjit_check(*arguments, **variables):
    command = [sys.executable, "-m", "kjit", "check", "--json", "checked", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.stdout.startswith("{"), done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (not report["same"])
    return report


def made(capfd):
    """The kinds of entry made since the last call, as KJIT_LOG tells them."""
    return [line.split()[2] for line in capfd.readouterr().err.splitlines() if line.startswith("kjit: made")]
