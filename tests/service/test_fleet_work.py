"""Extensions, tuning results and a Ray cluster on a store; and a cache that was filled as an image was built."""

# ruff: noqa: F811
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fleet_support import fleet, on, servers  # noqa: F401
from sandbox import sandbox
from service_support import build, report, run, source, write
from support import BUILD

pytestmark = pytest.mark.unsanitized
NOBODY = 65534

HOST_CODE = """#include <torch/extension.h>
#include "offset.h"
torch::Tensor fill(torch::Tensor x);
int64_t shifted(int64_t n) { TORCH_CHECK(n >= 0, "negative"); return n + OFFSET; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("shifted", shifted); m.def("fill", fill); }
"""
DEVICE_CODE = """#include <torch/extension.h>
__global__ void ones(float *x) { x[threadIdx.x] = 1; }
torch::Tensor fill(torch::Tensor x) { TORCH_CHECK(x.is_cuda()); ones<<<1, 32>>>(x.data_ptr<float>()); return x; }
"""
LOAD = """
from kjit.cpp_extension import last_build, load, load_inline
module = load("shared", ["src/host.cpp", "src/device.cu"], extra_include_paths=["include"])
print(last_build().cache_hit, module.shifted(1))
module = load_inline("inline", 'int three(int n) { TORCH_CHECK(n, "zero"); return 3; }', functions=["three"])
print(last_build().cache_hit, module.three(1))
"""
TUNE = """
import pathlib, kjit, numpy
x = numpy.ones(64, "float32")
tuned = kjit.tune(pathlib.Path("k.cu"), "k", {"STEP": [1, 2, 4]}, (x,), grid=1, block=1, target="cpu")
print(tuned.cache_hit, tuned.config["STEP"])
"""


def python(host, code):
    own = {"TORCH_EXTENSIONS_DIR": str(host.folder / "built"), "HOME": str(host.folder), "TORCH_CUDA_ARCH_LIST": "9.0"}
    variables = {**os.environ, **own, **host.variables}
    done = subprocess.run([sys.executable, "-c", code], cwd=host.folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@on("redis")
def test_an_extension_comes_whole_to_another_checkout(fleet, prepared, shared_cache):
    writer, reader = fleet.writer(KJIT_CACHE_DIR=str(shared_cache)), fleet.reader()
    for host in (writer, reader):
        write(host.folder / "src/host.cpp", HOST_CODE)
        write(host.folder / "src/device.cu", DEVICE_CODE)
        write(host.folder / "include/offset.h", "#define OFFSET 41\n")
    assert python(writer, LOAD) == ["False", "42", "False", "3"]
    writer.report("cache", "push", "--all")  # what it knew of its toolchain before it had a store, too
    assert python(reader, LOAD) == ["True", "42", "True", "3"]
    kinds = sorted(entry["kind"] for entry in reader.report("cache", "ls")["entries"])
    assert kinds == ["extension", "extension", "toolchain"]
    assert (reader.counts(), reader.report("cache", "stats")["compiles"]) == ({"hits": 3}, 0)

    [module] = [
        each for each in writer.report("cache", "ls", "--kind", "kernels")["entries"] if each["name"] == "device.cu"
    ][:1]
    assert writer.report("cache", "show", module["key"])["source_bytes"] == 0
    writer.report("cache", "rm", module["key"])
    write(writer.folder / "include/offset.h", "#define OFFSET 42\n")
    hits = writer.counts().get("hits", 0)
    assert python(writer, LOAD)[:2] == ["False", "43"]
    assert writer.counts()["hits"] == hits + 1  # the device module, which the edit leaves as it was


@on("redis")
def test_a_search_is_made_once(fleet):
    writer, reader = fleet.writer(), fleet.reader()
    for host in (writer, reader):
        write(host.folder / "k.cu", "__global__ void k(float *x) { for (int i = 0; i < 64; i++) x[i] = STEP / STEP; }")
    was_stored, winner = python(writer, TUNE)
    writer.settle()
    assert [was_stored, *python(reader, TUNE)] == ["False", "True", winner]
    assert reader.report("cache", "stats")["compiles"] == 0
    fleet.store.clear()
    assert python(reader, TUNE) == ["True", winner]


@on()
def test_the_doctor_tries_the_store(fleet):
    def examine(host):
        reply = json.loads(host.run("doctor", "--json", "-t", "cpu", KJIT_PYTHON=None, PATH="/usr/bin:/bin").stdout)
        host.settle()
        return reply["parts"]["store"], [each["message"] for each in reply["problems"] if each["cause"] == "store"]

    secret = fleet.store.secret
    line, problems = examine(fleet.writer())
    assert (f"uploads as {fleet.public_key}" in line, secret in line, problems) == (True, False, [])
    assert fleet.store.names() == ["doctor.trial"]
    wrong = {name: text.replace(secret, "other") for name, text in fleet.store.variables().items()}
    assert "it answered" in examine(fleet.reader(**wrong))[1][0]


@on("redis")
def test_the_ray_example(fleet):
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("Ray is kept to loopback by a network namespace, which needs root")
    with tempfile.TemporaryDirectory() as folder:  # the paths of Ray's sockets must be short
        command = ["unshare", "--net", sys.executable, Path(__file__).with_name("ray_cluster.py"), folder]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines, builder, judge = json.loads(done.stdout.splitlines()[-1])
    assert lines[-4:] == [
        "fmaxf: right, from the cache",
        "select: right, from the cache",
        "absolute: wrong, from the cache",
        "misspelt: does not compile",
    ]
    assert (builder["compiles"], builder["remote_uploads"], judge["compiles"], judge["remote_hits"]) == (4, 3, 0, 3)


@pytest.mark.parametrize("is_mounted_read_only", [False, True])
def test_an_image_s_cache_serves_another_user_on_another_host(is_mounted_read_only):
    with tempfile.TemporaryDirectory(dir="/tmp") as name, sandbox() as box:
        image = Path(name)
        for part in ("bin", "lib", "share"):
            shutil.copytree(BUILD / part, image / part, symlinks=True)
        for folder, mode in ((image, 0o755), (image / "cache", 0o755), (image / "work", 0o777)):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        for project in ("app", "work"):
            write(image / project / "value.h", "#define VALUE 8\n")
            write(image / project / "k.cu", source(preamble='#include "value.h"'))
        options = {"program": str(image / "bin/kjit"), "KJIT_CACHE_DIR": image / "cache", "PATH": os.defpath}
        assert build(image / "app/k.cu", target="cpu", **options).outcome == (8, "miss")
        report("daemon", "stop", **options)

        box.call("hostname", "container-2")
        if is_mounted_read_only:
            box.make_read_only(image / "cache")
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", f"PATH={os.defpath}"]
        options.update(prefix=[*box.prefix, *user], HOME="/nonexistent", PATH=os.environ["PATH"])
        try:
            found = build(image / "work/k.cu", target="cpu", **options)
            assert (found.outcome, found.warnings) == ((8, "hit"), [])
            assert report("cache", "stats", **options)["compiles"] == 0
        finally:
            run("daemon", "stop", **options)
