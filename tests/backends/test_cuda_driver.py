"""What kjit asks of NVIDIA's driver, against recording_cuda.c."""

import os
import re
import subprocess
import sys

from support import ROOT

PROGRAM = """
import ctypes, kjit
class OnSecondGpu:
    __cuda_array_interface__ = dict(shape=(3, 16), typestr="<f4", data=(4096, False), version=3)
kernel = kjit.compile("__global__ void k(float *) {}", target="sm_120").k
may_sync = kjit.compile('''#include <cooperative_groups.h>
__global__ void k() { auto grid = cooperative_groups::this_grid(); if (grid.is_valid()) grid.sync(); }
''', target="sm_120").k
kernel[1, 1](OnSecondGpu())
kernel[1, 1](None)
kernel(None, grid=4, block=1, cluster=2, cooperative=True, dependent=True)
may_sync[1, 1]()
may_sync[1, 1](cooperative=False)
kjit.tensor_map(OnSecondGpu(), box=(2, 8), swizzle=32)
"""


def test_launches_leave_a_new_thread_on_the_first_gpu_and_carry_their_attributes(tmp_path):
    source = ROOT / "tests/backends/recording_cuda.c"
    names = set(re.findall(r"X\((cu\w+),", (ROOT / "client/c/device/cuda_api.h").read_text()))
    rest = "".join(f"int {name}(void) {{ return 0; }}\n" for name in names if f" {name}(" not in source.read_text())
    (tmp_path / "rest.c").write_text(rest)
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{ROOT}", source, "rest.c", "-olibcuda.so.1"], cwd=tmp_path, check=True
    )
    folders = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("LD_LIBRARY_PATH")]))
    warm = PROGRAM.partition("kernel[")[0]  # so that no worker is started with the stand-in
    subprocess.run([sys.executable, "-c", warm], check=True)
    environment = {**os.environ, "LD_LIBRARY_PATH": folders}
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).splitlines() == [
        *["launch on 1", "launch on 0"],
        *["launch on 0", "attribute 4 is 2", "attribute 2 is 1", "attribute 6 is 1"],
        *["launch on 0", "attribute 2 is 1", "launch on 0"],
        "map of type 7: 16 by 3, stride 64, box 8 by 2, swizzle 1",
    ]
