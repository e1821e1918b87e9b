"""Which stream a launch goes to, and what it waits for, as a stand-in for the NVIDIA driver sees it. Needs no GPU."""

import os
import re
import subprocess

import pytest

from client_support import module_for, run_python
from support import ROOT

RECORDING = {
    "cuLaunchKernel": "(void *f, int a, int b, int c, int d, int e, int g, int h, long stream) "
    '{ dprintf(1, "launch %ld ", stream); return 0; }',
    "cuLaunchKernelEx": '(long *config) { dprintf(1, "launch %ld ", config[4]); return 0; }',
    "cuStreamSynchronize": '(long stream) { dprintf(1, "wait %ld ", stream); return 0; }',
    "cuDevicePrimaryCtxRetain": "(long *context) { *context = 1; return 0; }",
    "cuCtxGetDevice": "(int *device) { *device = 0; return 0; }",
    "cuPointerGetAttribute": "(int *device) { *device = 0; return 0; }",
}
PROGRAM = """
    import ctypes, sys, types, numpy, client_support

    class Hidden:
        '''A DLPack array that claims to be on a GPU.'''
        def __dlpack__(self, stream):
            capsule, pointer_in = numpy.zeros(1, "float32").__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
            pointer_in.restype = ctypes.c_void_p
            ctypes.c_int.from_address(pointer_in(ctypes.py_object(capsule), b"dltensor") + 8).value = 2
            return capsule

    class Cupy(Hidden):
        pass

    def on(stream):
        interface = {"typestr": "<f4", "shape": (1,), "data": (256, False), "stream": stream}
        return types.SimpleNamespace(__cuda_array_interface__=interface)

    cuda = types.SimpleNamespace(get_current_stream=lambda device=0: types.SimpleNamespace(ptr=30))
    sys.modules["cupy"] = types.SimpleNamespace(ndarray=Cupy, cuda=cuda)
    add = client_support.module_for("sm_90").add
    for call in sys.argv[1:]:
        eval(call)
        print(flush=True)
"""
CASES = {
    "add[1, 1](on(10), on(10), on(10), 1)": "launch 10",
    "add[1, 1](on(None), on(1), None, 1)": "launch 0",
    "add[1, 1](Cupy(), Cupy(), Cupy(), 1)": "launch 30",
    "add[1, 1](None, None, None, 1)": "launch 30",
    "add[1, 1](on(10), on(20), Cupy(), 1)": "wait 20 wait 30 launch 10 wait 10",
    "add[1, 1, 0, 40](on(10), on(20), Cupy(), 1)": "launch 40",
    "add[1, 1](Hidden(), Hidden(), None, 1)": "launch 0 wait 0",
    "add[1, 1](Cupy(), Hidden(), None, 1)": "wait 0 launch 30 wait 30",
    "add(Hidden(), None, None, 1, grid=1, block=1, stream=cuda.get_current_stream())": "wait 0 launch 30 wait 30",
}


@pytest.mark.parametrize("lacking", [None, "cuLaunchKernelEx"], ids=["CUDA 12", "CUDA 11"])
def test_streams_and_waits(tmp_path, lacking):
    names = re.findall(r"X\((cu\w+),", (ROOT / "client/c/device/cuda_api.h").read_text())
    names = [name for name in names if name != lacking]
    source = "#include <stdio.h>\n" + "".join(f"int {n}{RECORDING.get(n, '() { return 0; }')}\n" for n in names)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source, text=True)
    module_for("sm_90")  # so that the daemon isn't started with the stand-in on its path
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    lines = run_python(PROGRAM, *CASES, LD_LIBRARY_PATH=search).splitlines()
    assert dict(zip(CASES, map(str.strip, lines), strict=True)) == CASES
