"""kjit doctor's proof that extensions work: one is built, imported and called. Prints the outcome as JSON."""

from __future__ import annotations

import json
import os
import tempfile
import time

from kjit.cpp_extension import last_build, load_inline

_CPP = """
at::Tensor stamped_on_cpu(at::Tensor x) { return x + STAMP; }
at::Tensor stamped_on_gpu(at::Tensor x);
"""
_CUDA = """
__global__ void stamp(int *x) { x[threadIdx.x] += STAMP; }
at::Tensor stamped_on_gpu(at::Tensor x) {
    stamp<<<1, x.numel()>>>(x.data_ptr<int>());
    return x;
}
"""


def _try_extension(folder: str) -> str:
    import torch

    has_gpu = torch.cuda.is_available()
    with_kernel = has_gpu or torch.version.cuda is not None
    if not has_gpu:
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0")
    stamp = time.time_ns() % 1_000_000_007  # a new source, so that the compilers really run
    devices = {"stamped_on_cpu": "cpu", **({"stamped_on_gpu": "cuda"} if with_kernel else {})}
    cpp, cuda = (text.replace("STAMP", str(stamp)) for text in (_CPP, _CUDA))
    module = load_inline("doctor", cpp, cuda if with_kernel else None, functions=[*devices], build_directory=folder)
    for function, device in devices.items():
        if device == "cpu" or has_gpu:
            result = getattr(module, function)(torch.zeros(4, dtype=torch.int32, device=device)).tolist()
            if result != [stamp] * 4:
                raise ValueError(f"an extension gave {result} on {device}, where each should be {stamp}")
    record = last_build()
    assert record is not None
    kernel = "" if not with_kernel else " with a kernel" if has_gpu else " with a kernel (no GPU to launch it on)"
    detours = "".join(f"; on {file.route}: {file.reason}" for file in record.files if file.route != "lean")
    return f"built, imported and called one{kernel} in {record.seconds:.1f} s{detours}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            outcome = {"summary": _try_extension(folder)}
        except Exception as error:  # whatever it is, it is what the user would meet
            outcome = {"failure": f"{type(error).__name__}: {error}"}
    print(json.dumps(outcome))
