"""What flags mean is asked of nvcc and the host compiler, however they reach them. No source has PyTorch's headers."""

import ctypes
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from extension_support import NVCC, build, kjit_check, needs_clang, needs_nvcc, routes, write
from kjit.cpp_extension import build as build_only
from kjit.cpp_extension import last_build
from kjit.cpp_extension._daemon import ask

KERNEL = "__global__ void k(float *x) { x[0] = x[1] / x[2] * x[3] + x[4]; }\nvoid run(float *x) { k<<<1, 1>>>(x); }\n"


def script(path, line):
    write(path.parent, {path.name: f"#!/bin/sh\n{line}\n"})
    path.chmod(0o755)
    return str(path)


def value_of(folder, name, expression, *flags, before=""):
    option = "extra_cuda_cflags" if name.endswith(".cu") else "extra_cflags"
    text = f'{before}\nextern "C" long probe() {{ return {expression}; }}'
    return ctypes.CDLL(build(folder, {name: text}, "flags", is_python_module=False, **{option: list(flags)})).probe()


def kernel_library(folder, *flags):
    return Path(build(folder, {"k.cu": KERNEL}, extra_cuda_cflags=list(flags), is_python_module=False)).read_bytes()


def images_in(library):
    """Each fatbin member's kind and architecture, whether that is an "a" variant, and whether it is compressed."""
    found = set()
    at = library.find(b"\x50\xed\x55\xba\x01\x00\x10\x00")

    def number(offset, size):
        return int.from_bytes(library[at + offset : at + offset + size], "little")

    end = at + 16 + number(8, 8)
    at += 16
    while at < end:
        found.add(("ptx" if number(0, 2) == 1 else "cubin", number(28, 4), bool(number(42, 1) & 16), number(16, 4) > 0))
        at += number(4, 4) + number(8, 8)
    return found


@needs_nvcc
@pytest.mark.parametrize(
    "flags",
    [
        "-ccbin gcc --cudart=shared -MMD",
        f"-ccbin {Path(shutil.which('gcc')).parent} --threads 2",
        "--compiler-options \"'-fPIC'\" -Xcompiler -rdynamic",
        "--forward-unknown-to-host-compiler -Wall -Wreorder --ftemplate-backtrace-limit=0",
    ],
)
def test_a_flag_that_changes_nothing_costs_nothing_and_hides_no_other(tmp_path, flags):
    assert value_of(tmp_path, "a.cu", "V", flags, "-DV=5", before=KERNEL) == 5
    assert routes() == ["lean"]


@needs_nvcc
@pytest.mark.parametrize(
    ("flags", "reason"),
    [("-gencode=arch=compute_80,code=sm_86", "sm_86 from the PTX of sm_80"), ("-keep", "intermediate files")],
)
def test_stages_that_kjit_cannot_stand_for_are_left_to_nvcc(tmp_path, flags, reason):
    kernel_library(tmp_path, flags)
    assert routes() == ["exact"]
    assert reason in last_build().files[0].reason


@needs_nvcc
def test_an_option_that_only_cicc_knows_reaches_it(tmp_path):
    report = kjit_check(*write(tmp_path, {"k.cu": KERNEL}), "--cuda-cflags=-Xcicc -O0 --use_fast_math --ftz=false")
    assert report["same"]
    assert [(file["route"], file["device_compiler"], file["identical_kernels"]) for file in report["files"]] == [
        ("lean", "nvcc", 1)
    ]


@needs_nvcc
@pytest.mark.parametrize("means", ["script", "option file", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"])
def test_flags_that_only_nvcc_sees(tmp_path, monkeypatch, means):
    site = tmp_path / "site.flags"
    if means == "script":
        monkeypatch.setenv("PYTORCH_NVCC", script(tmp_path / "nvcc", f'exec {NVCC} $(cat {site}) "$@"'))
    flags = [f"--options-file={site}"] * (means == "option file")
    for value in (1, 2):
        write(tmp_path, {f"{value}/w.h": f"#define W {10 * value}", site.name: f"-DV={value} -I{tmp_path}/{value}"})
        if means.startswith("NVCC"):
            monkeypatch.setenv(means, site.read_text())
        for is_hit in (False, True):
            assert value_of(tmp_path, "a.cu", "V + W", *flags, before=f"// {means}\n#include <w.h>") == 11 * value
            assert routes() == ["lean"]
            assert last_build().cache_hit or not is_hit


@needs_nvcc
def test_a_device_flag_of_a_script_reaches_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0+PTX")
    assert b"div.rn.f32" in kernel_library(tmp_path, "-Xfatbin=-compress=false")
    monkeypatch.setenv("PYTORCH_NVCC", script(tmp_path / "nvcc", f'exec {NVCC} --use_fast_math "$@"'))
    assert b"div.approx.ftz.f32" in kernel_library(tmp_path, "-Xfatbin=-compress=false")
    assert routes() == ["lean"]


@needs_nvcc
def test_an_nvcc_that_gives_no_account_has_the_whole_file(tmp_path, monkeypatch):
    line = f'case "$*" in *--dryrun*) echo "#$ cicc | tee"; exit;; esac; exec {NVCC} -DV=3 "$@"'
    monkeypatch.setenv("PYTORCH_NVCC", script(tmp_path / "nvcc", line))
    assert (value_of(tmp_path, "a.cu", "V"), routes()) == (3, ["exact"])


@needs_nvcc
@needs_clang
def test_the_host_compiler_is_the_one_that_nvcc_would_run(tmp_path, monkeypatch):
    before = "#ifndef __clang__\n#define __clang__ 0\n#endif"
    monkeypatch.delenv("CC", raising=False)
    assert value_of(tmp_path, "a.cu", "__clang__", before=before) == 0
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-ccbin=clang++")
    assert (value_of(tmp_path, "a.cu", "__clang__", before=before), routes()) == (1, ["lean"])
    monkeypatch.delenv("NVCC_PREPEND_FLAGS")
    script(tmp_path / "bin/gcc", 'exec g++ -DV=4 "$@"')
    assert value_of(tmp_path, "a.cu", "V", f"-ccbin={tmp_path}/bin") == 4


@needs_nvcc
def test_macros_are_read_as_nvccs_shell_reads_them(tmp_path, monkeypatch):
    flags = ["""'-DTEXT="a  b"'""", "'-DV=$$LATE'"]  # ninja makes $$ a dollar, and only nvcc's own shell expands that
    for value in (1, 2):
        monkeypatch.setenv("LATE", str(value))
        assert (value_of(tmp_path, "a.cu", "10 * sizeof TEXT + V", *flags), routes()) == (50 + value, ["lean"])


@needs_nvcc
@pytest.mark.parametrize("setting", ["KJIT_DEVICE_COMPILER=nvcc", "KJIT_ROUTE=exact"])
def test_nvccs_tools_leave_no_temporary_name_in_a_library(tmp_path, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    text = "namespace { __global__ void k() {} }\nvoid run() { k<<<1, 1>>>(); }"
    libraries = set()
    for level in ("-O1", "-O2"):  # which change the key, and not the device code
        flags = {"extra_cuda_cflags": [level, "-Xfatbin=-compress=false"], "is_python_module": False}
        library = Path(build(tmp_path, {"k.cu": text}, "private", **flags)).read_bytes()
        assert b"tmpxft" not in library
        libraries.add(re.search(rb"_GLOBAL__N__[0-9a-f]{8}_", library)[0])
    assert len(libraries) == 1


@needs_nvcc
def test_the_words_of_cc_are_flags_of_nvcc(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "gcc -DV=6")
    for route in ("lean", "exact"):
        monkeypatch.setenv("KJIT_ROUTE", route)
        assert value_of(tmp_path, "a.cu", "V") == 6


@needs_nvcc
def test_pytorch_overrules_a_standard_that_it_does_not_recognise(tmp_path):
    own = value_of(tmp_path, "a.cu", "__cplusplus")
    assert value_of(tmp_path, "a.cu", "__cplusplus", "--std=c++14") == own
    assert value_of(tmp_path, "a.cu", "__cplusplus", "-std=c++20") == 202002


@needs_nvcc
@pytest.mark.parametrize(
    "flags", ["-arch=sm_90a", "-arch=compute_80 -code=sm_80,compute_80 -Xfatbin -compress-all", "-arch=compute_80"]
)
def test_the_images_and_their_packing_are_nvccs(tmp_path, flags):
    ours = images_in(kernel_library(tmp_path, flags))
    assert routes() == ["lean"]
    subprocess.run([NVCC, "-fatbin", "k.cu", *flags.split()], cwd=tmp_path, check=True)
    assert ours == images_in((tmp_path / "k.fatbin").read_bytes())


@pytest.mark.parametrize(("name", "target"), [("Ada", "sm_89"), ("Rubin", "sm_107")])
def test_names_of_architectures(tmp_path, monkeypatch, name, target):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", name)
    monkeypatch.setenv("PYTORCH_NVCC", "false")
    (listed,) = ask("commands", {"name": "named", "sources": [{"path": "k.cu", "text": KERNEL}]})["commands"]
    assert {flag.rpartition("=")[2] for flag in listed["arguments"] if flag.startswith("-gencode")} == {
        target,
        target.replace("sm", "compute"),
    }


@pytest.mark.parametrize(
    ("flags", "route"),
    [
        ("-Wp,-DV=2,-UW -DW", "lean"),
        ("-Xpreprocessor -DV=2 -rdynamic -Xlinker --as-needed", "lean"),
        ("-DV=2 -pg", "exact"),
    ],
)
def test_the_host_compiler_says_whether_a_flag_matters(tmp_path, flags, route):
    assert value_of(tmp_path, "a.cpp", "V", flags, before="#ifdef W\n#error -Wp comes last\n#endif") == 2
    assert routes() == [route]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 processors")
@pytest.mark.parametrize("name", ["a.cpp", pytest.param("a.cu", marks=needs_nvcc)])
def test_native_code_is_for_one_kind_of_processor(tmp_path, monkeypatch, name):
    """The compiler stands for two hosts, by taking `native` from a variable."""
    line = 'for a; do shift; case $a in @*cpu|-march=native) a=-march=$PROCESSOR;; esac; set -- "$@" "$a"; done'
    monkeypatch.setenv("CXX" if name == "a.cpp" else "CC", script(tmp_path / "g++", f'{line}\nexec g++ "$@"'))
    write(tmp_path, {"cpu": "-march=native"})
    flags = f"@{tmp_path}/cpu" if name == "a.cpp" else "-arch=sm_90 --forward-unknown-to-host-compiler -march=native"
    for processor, expected in (("nehalem", 1), ("core2", 0)):
        monkeypatch.setenv("PROCESSOR", processor)
        before = "#ifndef __POPCNT__\n#define __POPCNT__ 0\n#endif"
        assert value_of(tmp_path, name, "__POPCNT__", flags, before=before) == expected


@pytest.mark.parametrize(
    ("name", "flags", "variables"),
    [
        ("a.cpp", "-iquote near", {}),
        ("a.cpp", "-include near/v.h -Inear", {}),
        ("a.cpp", "@flags", {}),
        ("a.cpp", "", {"CXX": "g++ -isystem near"}),
        pytest.param("a.cu", "", {"NVCC_PREPEND_FLAGS": "-Inear"}, marks=needs_nvcc),
    ],
)
def test_a_relative_folder_is_each_checkouts_own(tmp_path, monkeypatch, name, flags, variables):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    sources = write(tmp_path, {name: '#include "v.h"\nextern "C" int probe() { return V; }'})
    option = {"extra_cuda_cflags" if name == "a.cu" else "extra_cflags": [flags]}
    for value in (1, 2):
        write(tmp_path / str(value), {"near/v.h": f"#define V {value}", "flags": "-Inear"})
        built = build_only("near", sources, build_directory=tmp_path / str(value), is_python_module=False, **option)
        assert ctypes.CDLL(built.path).probe() == value


@pytest.mark.parametrize("name", ["table.s", "table.S"])
def test_an_assembly_source(tmp_path, name):
    text = f'.data\n.globl table\ntable: .include "{tmp_path}/row"\n.section .note.GNU-stack,"",%progbits\n'
    for value, is_hit in ((1, False), (1, True), (2, False)):
        write(tmp_path, {name: text, "row": f".long {value}\n"})
        built = build_only("table", [tmp_path / name], is_python_module=False)
        assert (ctypes.c_int.in_dll(ctypes.CDLL(built.path), "table").value, built.cache_hit) == (value, is_hit)
