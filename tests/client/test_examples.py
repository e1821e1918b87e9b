"""The programs in examples/."""

import os
import shlex
import subprocess
import sys

from support import BUILD, ROOT


def output_of(*command, **variables):
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_c_example(prefix, program, target):
    flags = output_of("pkg-config", "--cflags", "--libs", "kjit", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    strict = ["-std=c11", "-Wall", "-Wpedantic", "-Werror"]
    output_of("cc", *strict, ROOT / "examples/vector_add.c", "-o", program, *shlex.split(flags))
    return output_of(program, KJIT_TARGET=target)


def test_the_demo(target):
    lines = output_of(sys.executable, ROOT / "examples/demo.py", KJIT_TARGET=target).splitlines()
    assert "compiled for" in lines[0] and "results are right" in lines[1] and "a cache hit" in lines[2]


def test_the_python_example(target):
    assert "matches PyTorch" in output_of(sys.executable, ROOT / "examples/softmax.py", KJIT_TARGET=target)


def test_the_c_example(target, tmp_path):
    assert run_c_example(BUILD, tmp_path / "example", target).startswith("1000 of 1000 sums are right")


def test_templates_structs_and_saved_modules_from_c(target, tmp_path):
    library = BUILD / "lib"
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lkjit"]
    output_of("cc", f"-I{ROOT}", ROOT / "tests/client/launch_features.c", "-o", tmp_path / "program", *linking)
    assert output_of(tmp_path / "program", target) == "6.5 double*\n"
