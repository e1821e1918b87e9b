"""Whatever a compiler or the linker read is part of a build: after a change from 1 to 2, the library says 2."""

import ctypes
import subprocess

import pytest

from extension_support import NVCC, build, needs_nvcc, write
from kjit.cpp_extension import last_build

FROM_HEADER = '#include <v.h>\nextern "C" int probe() { return V; }'
FROM_MACRO = 'extern "C" int probe() { return V; }'
FROM_LIBRARY = 'extern "C" int linked();\nextern "C" int probe() { return linked(); }'


def follows(folder, source, change, **options):
    source = f"// {folder}\n{source}"
    for value in (1, 2):
        change(value)
        for is_hit in (False, True):
            assert (
                ctypes.CDLL(build(folder, {"a.cpp": source}, "tracked", is_python_module=False, **options)).probe()
                == value
            )
            assert last_build().cache_hit == is_hit


def header_in(folder):
    return lambda value: write(folder, {"v.h": f"#define V {value}"})


def archive(path, value):
    write(path.parent, {"member.c": f"int linked(void) {{ return {value}; }}"})
    subprocess.run(["cc", "-fPIC", "-c", "member.c"], cwd=path.parent, check=True)
    subprocess.run(["ar", "rcs", path, "member.o"], cwd=path.parent, check=True)


@pytest.mark.parametrize("flag", ["-I", "-isystem"])
def test_a_folder_that_cxx_names(tmp_path, monkeypatch, flag):
    monkeypatch.setenv("CXX", f"g++ {flag} {tmp_path}/include")
    follows(tmp_path, FROM_HEADER, header_in(tmp_path / "include"))


def test_a_variable_that_a_wrapper_reads(tmp_path, monkeypatch):
    write(tmp_path, {"g++": '#!/bin/sh\nexec c++ -DV=$WRAPPED "$@"\n'})
    (tmp_path / "g++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "g++"))
    follows(tmp_path, FROM_MACRO, lambda value: monkeypatch.setenv("WRAPPED", str(value)))


def test_a_response_file_in_another(tmp_path):
    write(tmp_path, {"outer": f"-O1 '@{tmp_path}/in ner'"})
    follows(
        tmp_path,
        FROM_MACRO,
        lambda value: write(tmp_path, {"in ner": f"-DV={value}"}),
        extra_cflags=[f"@{tmp_path}/outer"],
    )


def test_a_folder_that_comes_to_be(tmp_path):
    flags = ["-iquote", f"{tmp_path}/2", f"-I{tmp_path}/1"]
    source = FROM_HEADER.replace("<v.h>", '"v.h"')
    follows(tmp_path, source, lambda value: header_in(tmp_path / str(value))(value), extra_cflags=flags)


@pytest.mark.parametrize("directive", [".include", ".INCLUDE"])
def test_a_file_that_the_assembler_includes(tmp_path, directive):
    source = f'asm(".text\\n.globl probe\\nprobe: {directive} \\"{tmp_path}/body.s\\"");'
    body = "mov $%d, %%eax; ret\n" if subprocess.getoutput("uname -m") == "x86_64" else "mov w0, #%d; ret\n"
    follows(tmp_path, source, lambda value: write(tmp_path, {"body.s": body % value}))


@pytest.mark.parametrize("variable", ["CUDNN_HOME", "CUDNN_PATH", "CUDA_INC_PATH"])
def test_the_folders_that_pytorch_adds(tmp_path, monkeypatch, variable):
    def change(value):
        header_in(tmp_path / f"{value}/include")(value)
        monkeypatch.setenv(variable, f"{tmp_path}/{value}" + "/include" * (variable == "CUDA_INC_PATH"))

    follows(tmp_path, FROM_HEADER, change, with_cuda=True)


@needs_nvcc
@pytest.mark.parametrize("place", ["include", "lib/site-packages/own"])
def test_another_package_below_cuda_home(tmp_path, monkeypatch, place):
    home = tmp_path / "prefix"
    write(home, {"include/cuda_runtime_api.h": ""})
    (home / "lib64").symlink_to(NVCC.parent.parent / "lib64")
    monkeypatch.setenv("CUDA_HOME", str(home))
    monkeypatch.setenv("KJIT_ROUTE", "exact")
    follows(tmp_path, FROM_HEADER, header_in(home / place), with_cuda=True, extra_include_paths=[home / place])


def test_a_library_that_a_linker_script_names(tmp_path):
    write(tmp_path, {"libfront.so": f"INPUT({tmp_path}/far/libreal.a)"})
    flags = [f"-L{tmp_path}", "-lfront"]
    follows(tmp_path, FROM_LIBRARY, lambda value: archive(tmp_path / "far/libreal.a", value), extra_ldflags=flags)
