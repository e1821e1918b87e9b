"""A ROCm build of PyTorch, with a real hipcc. A CUDA build is made to say ROCm, and nothing is launched."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from extension_support import python, write

needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="hipcc is not installed: run `make hiprtc`")

AS_ROCM = """
import ctypes, json, sys, torch
torch.version.hip, torch.version.cuda = "5.2.0", None
from torch.utils import cpp_extension as theirs
import kjit.cpp_extension as ours
"""

KERNEL = """
    #include <cuda_runtime.h>
    __global__ void twice(int *x) { *x *= 2; }
    void run(int *x, cudaStream_t stream) { twice<<<1, 1, 0, stream>>>(x); }
"""

# HIP's headers refuse a host compiler that names no platform.
BINDING = """
    #include <hip/hip_runtime_api.h>
    #include <newer.h>
    extern "C" int probe() { return 100 * USE_ROCM + 10 * (sizeof(hipStream_t) == sizeof(void *)) + NEWER; }
"""

# As a later loader, which finds ROCm by itself and names one more folder of it.
LOAD = """
plain = theirs.include_paths
theirs.include_paths = lambda device="cpu": plain(device) + [f"{sys.argv[1]}/hipccl"] * (device == "cuda")
theirs.library_paths = lambda device="cpu": [f"{sys.argv[1]}/lib"] * (device == "cuda")
path = ours.load("amd", sys.argv[2:], is_python_module=False)
print(json.dumps([path, ctypes.CDLL(path).probe(), [(f.route, f.device_compiler) for f in ours.last_build().files]]))
"""


@needs_hipcc
def test_sources_are_hipified_and_built_as_the_loader_would(tmp_path):
    sources = write(tmp_path, {"k.cu": KERNEL, "binding.cpp": BINDING, "hipccl/newer.h": "#define NEWER 7"})
    (tmp_path / "lib").mkdir()
    for name in ("c10_hip", "torch_hip"):
        subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / f"lib/lib{name}.so"], check=True)
    environment = {
        "ROCM_HOME": str(Path(shutil.which("hipcc")).resolve().parent.parent),
        "PYTORCH_ROCM_ARCH": "gfx90a",
        "LD_LIBRARY_PATH": f"{tmp_path}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}",
    }
    printed = python(AS_ROCM + LOAD, tmp_path, *sources, **environment).stdout
    path, value, files = json.loads(printed.splitlines()[-1])
    assert value == 117
    assert files == [["exact", "hipcc"], ["exact", ""]]
    assert b"amdgcn-amd-amdhsa--gfx90a" in Path(path).read_bytes()
    assert b"_Z5twicePi.kd" in Path(path).read_bytes()
