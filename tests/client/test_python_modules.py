"""kjit.compile and what it gives."""

import gc
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kjit
from client_support import INSTANCES, SOURCE, module_for, run_python

SET = "__global__ void set(int *out) { *out = VALUE; }"


def value_of(module):
    out = np.zeros(1, "int32")
    module.set[1, 1](out)
    return out[0]


def test_a_module_describes_itself(target):
    module, again = module_for(target), kjit.compile(SOURCE, INSTANCES, target=target)
    assert again.cache_hit and again.key == module.key and len(module.key) == 32
    assert module.target.startswith("cpu" if target == "cpu" else "sm_")
    assert module.binary.startswith(b"\x7fELF") and again.binary == module.binary
    assert {"add", "store<float>", "inner::key"} <= set(module.kernels)
    assert module.add.signature == "add(const float* a, const float* b, float* out, int n)"
    assert "add" in dir(module) and "add" in repr(module)


def test_kernels_are_found_by_name():
    module = module_for("cpu")
    assert module["add"] is module.add
    assert module["store< float >"].name == "store<float>"
    assert module["key"].name == "inner::key" and isinstance(module.key, str)
    with pytest.raises(AttributeError, match=r'^"ad" is not among the module\'s kernels \(add, '):
        _ = module.ad
    assert (module["store"].name, module["store<float2>"].name) == ("store", "store<float2>")
    with pytest.raises(KeyError, match=r'^"twin" could be any of'):
        kjit.compile("__global__ void twin(int) {} __global__ void twin(float) {}", target="sm_90")["twin"]


def test_a_kernel_outlives_its_module():
    launch = kjit.compile(SET, flags="-DVALUE=3", target="cpu").set[1, 1]
    gc.collect()
    out = np.zeros(1, "int32")
    launch(out)
    assert out[0] == 3


def test_a_path_with_its_headers(tmp_path):
    folder = tmp_path / "ядро"
    (folder / "include").mkdir(parents=True)
    (folder / "set.cu").write_bytes(b'\xef\xbb\xbf#include "value.h"\r\n' + SET.encode())
    for value in (1, 2):
        (folder / "include/value.h").write_text(f"#define VALUE {value}")
        assert value_of(kjit.compile(folder / "set.cu", include_dirs=[folder / "include"], target="cpu")) == value


def test_a_compile_error_has_its_log_and_can_be_pickled():
    with pytest.raises(kjit.CompileError, match=r"mine\.cu.1.*VALUE") as caught:
        kjit.compile(SET, target="cpu", name="mine.cu")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, RuntimeError) and str(copy) == str(caught.value) and "VALUE" in copy.log


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"source": SET.encode()}, TypeError, "text or a pathlib.Path, not bytes"),
        ({"source": SET + "\0"}, kjit.CompileError, "NUL"),
        ({"source": SET, "flags": [3]}, TypeError, "int"),
        ({"source": SET, "target": "tpu"}, kjit.Error, 'unknown target "tpu"'),
    ],
)
def test_bad_requests(arguments, error, words):
    with pytest.raises(error, match=words):
        kjit.compile(**arguments)


def test_requests_of_the_protocol():
    module_for("cpu")
    command = [sys.executable, "-m", "kjit", "daemon", "status", "--json"]
    status = json.loads(kjit._native.request('{"op": "status"}'))
    assert status["pid"] == json.loads(subprocess.check_output(command))["pid"]
    with pytest.raises(kjit.Error, match="JSON object"):
        kjit._native.request("[")


def test_importing_and_compiling_load_nothing_heavy():
    program = """
        import sys
        before = set(sys.modules)
        import kjit
        kjit.compile("__global__ void k() {}", target="sm_90").k
        print(*(name for name in set(sys.modules) - before if not name.startswith(("kjit", "__future__"))))
        print(any(name in open("/proc/self/maps").read() for name in ("libcuda", "libnvrtc")))
    """
    assert run_python(program) == "\nFalse\n"


def test_threads_compile_and_launch_together():
    def work(number):
        return value_of(kjit.compile(SET, flags=[f"-DVALUE={number % 3}"], target="cpu"))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(30))) == [0, 1, 2] * 10


def test_a_child_forked_after_compiling_can_launch(target):
    program = """
        import os, sys, kjit, client_support
        module = client_support.module_for(sys.argv[1])
        if os.fork() == 0:
            assert kjit.compile(client_support.SOURCE, client_support.INSTANCES, target=sys.argv[1]).cache_hit
            module.greet[2, 1](4)
            module.variable("counter").read()
            sys.exit()
        sys.exit(os.wait()[1] != 0)
    """
    assert run_python(program, target) == "hello 4\n" * 2


def test_other_threads_run_and_ctrl_c_works_during_a_compile(tmp_path):
    """The compiler waits on a pipe, so only a signal sent by another thread can end the call."""
    os.mkfifo(tmp_path / "never.h")
    program = """
        import os, signal, sys, threading, kjit
        signal.signal(signal.SIGINT, signal.default_int_handler)
        kjit.compile("", target="cpu")
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            kjit.compile(f'#include "{sys.argv[1]}"', target="cpu")
        except KeyboardInterrupt:
            print("interrupted", kjit.compile("", target="cpu").cache_hit)
    """
    assert run_python(program, str(tmp_path / "never.h")) == "interrupted True\n"
