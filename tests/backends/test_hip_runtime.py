"""Detection and launches on AMD GPUs, against recording_hip.c."""

import json
import subprocess
import sys

import numpy as np
import pytest

import kjit
from kjit import _native
from support import ROOT
from toolchains import ROCM, needs_hiprtc

SOURCE = "__constant__ float table[4]; __global__ void scale(float *x, float by, long n) { x[n] *= by * table[n]; }"
FIRST_GPU = "gfx942:sramecc+:xnack-"


@pytest.fixture(params=[[]])
def calls(request, tmp_path, monkeypatch):
    """Makes ROCM_PATH the real compiler beside the stand-in runtime, and gives a reader of its record."""
    library = tmp_path / "lib/libamdhip64.so"
    library.parent.mkdir()
    for real in ROCM.glob("lib/*.so*"):
        if "amdhip64" not in real.name:
            (library.parent / real.name).symlink_to(real)
    source = ROOT / "tests/backends/recording_hip.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}", *request.param, source, "-o", library], check=True
    )
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return lambda: [json.loads(line) for line in library.with_suffix(".so.calls").read_text().splitlines()]


def device(target=None):
    reply = json.loads(_native.request(json.dumps({"op": "device", "target": target})))
    return reply["target"], reply["name"]


@pytest.mark.parametrize(
    "calls", [[], ["-DhipGetDevicePropertiesR0600=absent"]], indirect=True, ids=["ROCm 6", "ROCm 5"]
)
def test_the_first_gpu_is_detected(calls):
    assert device() == device("hip") == (FIRST_GPU, "Stand-in 0")
    with pytest.raises(kjit.Error, match="target cuda means this machine's GPU"):
        device("cuda")


def test_pytorch_rocm_arch_gives_one_architecture(calls, monkeypatch):
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx90a")
    assert device()[0] == "gfx90a"
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx908;gfx90a;gfx942;gfx1100")
    assert device()[0] == FIRST_GPU
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    assert (device()[0], device("hip")[0]) == ("cpu", "gfx908")


def test_a_failing_gpu_is_an_error_and_not_the_cpu(calls, monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "broken")
    with pytest.raises(kjit.Error, match=r"can't start the HIP runtime.*hipErrorInvalidValue"):
        device()
    assert device("cpu")[0] == "cpu"


@needs_hiprtc
def test_a_runner(calls):
    with kjit.Runner() as runner:
        module, x = runner.load(SOURCE), runner.upload(np.arange(3, dtype="f4"))
        start = runner.record()
        module.scale[(2, 3), (4, 5, 6), 128](x, 0.5, 2**40)
        assert runner.elapsed(start, runner.record()) == 1.5
        assert x.read().tolist() == [0, 1, 2]
        assert module.variable("table").nbytes == 16
        assert calls() == [
            ["load", 0, []],
            ["malloc", 0, [12]],
            ["copy", 0, [12, 1]],
            ["launch", 0, ["_Z5scalePffl", [2, 3, 1], [4, 5, 6], 128, 0, x.address, 0.5, 2**40]],
            ["copy", 0, [12, 2]],
            ["variable", 0, ["table"]],
        ]
        module.scale[666, 1](x, 1, 1)
        with pytest.raises(kjit.LaunchError, match="hipErrorIllegalAddress"):
            runner.synchronize()


IN_PROCESS = f"""
import kjit
class OnSecondGpu:
    __cuda_array_interface__ = dict(shape=(4,), typestr="<f4", data=(4096, False), version=3)
for stream in (0x50, 0xca):
    kjit.compile({SOURCE!r}, target="gfx1100").scale(OnSecondGpu(), 2, 3, grid=1, block=64, stream=stream)
kjit.compile({SOURCE!r}).scale[1, 1](None, 0, 0)
kjit.compile({SOURCE!r}).scale[1, 1](OnSecondGpu(), 0, 0)
"""


@needs_hiprtc
def test_launches_in_the_callers_process_go_to_the_arrays_device_and_stream(calls):
    done = subprocess.run([sys.executable, "-c", IN_PROCESS], capture_output=True, text=True, timeout=60)
    assert f"built for {FIRST_GPU}, but device 1 is gfx1100" in done.stderr
    assert [(call, device, *details[4:]) for call, device, details in calls()] == [
        *[("load", 1), ("launch", 1, 0x50, 4096, 2, 3), ("unload", 1)],
        *[("load", 1), ("launch", 1, 0xCA, 4096, 2, 3)],  # captured in a graph, so it stays
        *[("load", 0), ("launch", 0, 0, 0, 0, 0), ("unload", 0)],
    ]


@needs_hiprtc
def test_a_kernel_that_syncs_its_grid_is_launched_as_cooperative(calls):
    source = """#include <cooperative_groups.h>
    __global__ void meet(float *x) { x[0] = 1, cooperative_groups::this_grid().sync(), x[1] = 2; }
    __global__ void rank(float *x) { x[cooperative_groups::this_grid().thread_rank()] = 1; }"""
    with kjit.Runner() as runner:
        module = runner.load(source)
        assert (module.meet.cooperative, module.rank.cooperative) == (True, False)
        module.meet[6, 64](None)
        module.meet[7, 64](None)
        with pytest.raises(kjit.LaunchError, match=r"at most 6 of this size fit \(2 on each of 3 .*not 7"):
            runner.synchronize()
    assert calls()[1] == ["cooperative launch", 0, [6, 64]]
