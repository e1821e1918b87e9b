"""On cpu, a checked kernel names a bad access, and any kernel can be stopped."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import kjit
from toolchains import tool

SOURCE = """struct Span { float *data; };
__device__ float table[4] = {1, 2, 3, 4};
__device__ float read(const float *from, int i) { return from[i]; }
__global__ void k(Span span, const float *x, int mistake) {
    __shared__ float fixed[8];
    extern __shared__ float sized[];
    int i = blockIdx.x * 4 + threadIdx.x, bad = i == 7;
    float own[2] = {table[i % 4], read(x, i + (bad && mistake == 1))};
    fixed[threadIdx.x + 5 * (bad && mistake == 2)] = own[i % 2];
    sized[threadIdx.x + (bad && mistake == 3)] = 0;
    __syncthreads();
    atomicAdd(&span.data[i - 8 * (bad && mistake == 4)], fixed[threadIdx.x] + sized[0]);
    float *heap = (float *)malloc(8);
    memcpy(heap, x + 7 * (bad && mistake == 5), 8);
    free(heap);
}"""
MISTAKES = {
    1: "kernel.cu:3: read of 4 bytes out of bounds, at byte 32 of x, which has 32",
    2: r"kernel.cu:9: index 8 is out of bounds for 'float ?\[8\]'",
    3: "kernel.cu:10: write of 4 bytes out of bounds, at byte 16 of dynamic shared memory, which has 16",
    4: "kernel.cu:12: .* out of bounds, at byte -4 of data",
    5: "kernel.cu:14: read of 8 bytes out of bounds, at byte 28 of x",
}
ENDLESS = """__global__ void spin(volatile int *stop) { while (!*stop) {} }
__global__ void meet(volatile int *stop) { while (!*stop) __syncthreads(); }
__global__ void compute(volatile int *stop) { for (double x = 1; !*stop; *stop = x > 9) x = tgamma(sin(x) + 2); }
__global__ void one_fails(volatile int *stop) { while (blockIdx.x && !*stop) {} __nanosleep(1); assert(false); }
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_bad_access_is_named_with_its_thread_and_line(monkeypatch, compiler):
    monkeypatch.setenv("CXX", tool(compiler))
    launch = kjit.compile(SOURCE, target="cpu", flags=["--checked"]).k[2, 4, 16]
    memory = np.zeros(100, "float32")
    out, x = memory[10:18], memory[50:58]
    x[:] = 9
    launch({"data": out}, x, 0)
    assert out.tolist() == [1, 9, 3, 9] * 2
    for mistake, message in MISTAKES.items():
        with pytest.raises(kjit.LaunchError, match=rf"{message}.* \(block \(1, 0, 0\), thread \(3, 0, 0\)\)"):
            launch({"data": out}, x, mistake)
    assert memory[9] == 0


def test_a_runner_checks_too_and_lives_on():
    with kjit.Runner("cpu") as runner:
        launch = runner.load(SOURCE, flags=["--checked"]).k[2, 4, 16]
        x = runner.upload(np.zeros(8, "float32"))
        launch({"data": x}, x, 1)
        with pytest.raises(kjit.LaunchError, match=r"kernel\.cu:3: .* at byte 32 of a buffer"):
            runner.synchronize()
        launch({"data": x}, x, 0)
        runner.synchronize()


def test_checks_are_for_cpu_alone():
    with pytest.raises(kjit.CompileError, match="compute-sanitizer"):
        kjit.compile(SOURCE, target="sm_90", flags=["--checked"])


@pytest.mark.parametrize(("kernel", "blocks"), [("spin", 1), ("spin", 5), ("meet", 3), ("compute", 2)])
def test_ctrl_c_stops_a_kernel_that_never_ends(kernel, blocks):
    launch, stop = kjit.compile(ENDLESS, target="cpu")[kernel][blocks, 2], np.zeros(1, "int32")
    interrupter = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    rescuer = threading.Timer(60, stop.fill, (1,))
    with pytest.raises(KeyboardInterrupt):
        interrupter.start(), rescuer.start(), launch(stop), time.sleep(1)
    rescuer.cancel()
    assert stop[0] == 0
    launch(np.ones(1, "int32"))


def test_a_failed_block_stops_the_others():
    with pytest.raises(kjit.LaunchError, match="assertion"):
        kjit.compile(ENDLESS, target="cpu").one_fails[2, 1](np.zeros(1, "int32"))
