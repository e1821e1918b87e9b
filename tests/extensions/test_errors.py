"""Mistakes are short and at the user's own line. One that could be of kjit's making is put to the real command."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kjit
from extension_support import build, module_with, needs_nvcc, unique, write
from kjit.cpp_extension import load_inline

LAUNCH = "void f() { k<<<1, 1>>>(nullptr); }"

# The file, the user's code from line 2 on, the line of the mistake, and what must be said.
MISTAKES = {
    "semicolon": ("a.cpp", "int f() {\n  return 1\n}", 3, "expected ';'"),
    "misspelt local": ("a.cpp", "int f(int count) {\n  return cuont;\n}", 3, "cuont"),
    "misspelt operator": (
        "a.cpp",
        "auto f() {\n  return torch::zeroes({1});\n}",
        3,
        r"hint: PyTorch \S+ has no zeroes",
    ),
    "misspelt method": ("a.cpp", "auto f(torch::Tensor x) {\n  return x.contigous();\n}", 3, "contigous"),
    "in a macro": ("a.cpp", 'void f(int x) {\n  TORCH_CHECK(x > 0 && nmber, "no");\n}', 3, "nmber"),
    "missing header": ("a.cpp", '#include "absent.h"\nvoid f() {}', 2, "absent.h"),
    "removed macro": ("a.cpp", 'void f() {\n  AT_CHECK(true, "x");\n}', 3, "hint: .*write TORCH_CHECK"),
    "removed header": ("a.cu", "#include <THC/THC.h>\nvoid f() {}", 2, "hint: .*no longer has THC/THC.h"),
    "type in dispatch": (
        "a.cu",
        'void f(at::Tensor x) {\n  AT_DISPATCH_FLOATING_TYPES(x.type(), "f", [&] {});\n}',
        3,
        r"hint: .*x\.scalar_type\(\)",
    ),
    "kernel semicolon": ("a.cu", "__global__ void k(int *x) {\n  *x = 1 }\n" + LAUNCH, 3, 'expected a ";"'),
    "kernel name": ("a.cu", "__global__ void k(int *x) {\n  *x = threadIdx.x + idx;\n}\n" + LAUNCH, 3, '"idx"'),
    "intrinsic": ("a.cu", "__global__ void k(int *x) {\n  __syncthread();\n}\n" + LAUNCH, 3, "__syncthread"),
    "template kernel": (
        "a.cu",
        "template <class T = int> __global__ void k(void *x) {\n  T y = undeclared_name;\n}\n" + LAUNCH,
        3,
        "undeclared_name",
    ),
    "launched name": ("a.cu", "__global__ void k() {}\nvoid f() {\n  kernle<<<1, 1>>>();\n}", 4, "kernle"),
    "launch arguments": ("a.cu", "__global__ void k(int) {}\nvoid f() {\n  k<<<1, 1>>>();\n}", 4, "too few arguments"),
    "after a launch": ("a.cu", "__global__ void k() {}\nvoid f() {\n  k<<<1, 1>>>()\n}", 4, "expected ';'"),
    "no overload": (
        "a.cpp",
        "auto f(torch::Tensor x) {\n  return torch::zeros(x, x, 3);\n}",
        3,
        "no matching function",
    ),
    "a missing include": (
        "a.cu",
        "void f() {\n  at::cuda::getCurrentCUDAStream();\n}",
        3,
        "hint: .*<c10/cuda/CUDAStream.h>, which this file does not include",
    ),
    "open brace": ("a.cu", "__global__ void k(int *x) {\n  if (x) { *x = 1;\n}\n" + LAUNCH, 2, "never closed"),
}


def failure(capfd, call, *arguments, **options):
    with pytest.raises(kjit.CompileError) as caught:
        call(*arguments, **options)
    assert not re.search(
        "kjit: (compiling|confirming)", capfd.readouterr().err
    )  # what the slower routes say as they start
    assert len(str(caught.value).splitlines()) < 20
    assert str(caught.value).startswith("Error building extension")
    return str(caught.value)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake(tmp_path, capfd, name):
    file, body, line, said = MISTAKES[name]
    message = failure(capfd, build, tmp_path, {file: module_with(body)})
    assert message.splitlines()[1].startswith(f"{tmp_path / file}:{line}:"), message
    assert re.search(said, message), message


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.cpp", "int f() {\n  return first;\n}\nint g() { return second; }"),
        pytest.param(
            "a.cu", "__global__ void k(int *x) {\n  *x = first;\n}\n__global__ void j() { second(); }", marks=needs_nvcc
        ),
    ],
)
def test_a_mistake_goes_straight_to_the_real_compiler_and_keeps_its_later_errors(tmp_path, capfd, file, text):
    with pytest.raises(kjit.CompileError) as caught:
        build(tmp_path, {file: text})
    said = capfd.readouterr().err
    assert f"confirming an error in {file}" in said and "compiling" not in said
    assert [each.line for each in caught.value.diagnostics] == [2, 4]
    assert "slower route" not in str(caught.value)


@needs_nvcc
@pytest.mark.parametrize(
    "text",
    [
        "#include <functional>\nusing namespace std;\n__global__ void k(float *x) { *x = divides<>()(*x, 2); }",
        "constexpr int cub = 1, kjit = 2;\n__global__ void k(int *x) { *x = cub + kjit; }",
        "#include <sys/cdefs.h>\n__BEGIN_DECLS\n__global__ void k() {}\n}",
    ],
    ids=["a dropped header's name", "a name of kjit's own", "a brace in an installed macro"],
)
def test_an_error_of_kjits_making_is_not_the_users(tmp_path, text):
    assert Path(build(tmp_path, {"a.cu": text}, is_python_module=False)).exists()


@needs_nvcc
@pytest.mark.parametrize(
    "code",
    [
        "#include <regex>\nusing namespace std;\n__global__ void k(int *x) { *x = sizeof(regex_error); }",
        "#include <cuda_fp8.h>\nint format = __NV_E4M3;",
        "__global__ void k(int *x) { int spare Py_GCC_ATTRIBUTE((unused)) = *x; }",
    ],
    ids=["a name of a header that the device half lacks", "one that the host half lacks", "a macro"],
)
def test_beside_pytorchs_headers_good_code_steps_down(tmp_path, monkeypatch, code):
    """The step down shows that the user is not blamed, so the slow build that follows is given up."""
    monkeypatch.setenv("KJIT_LOG", "1")
    (source,) = write(tmp_path, {"a.cu": "#include <torch/extension.h>\n" + code})
    script = "import sys, kjit.cpp_extension as k; k.build('good', sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", script, source], stderr=subprocess.PIPE, text=True) as child:
        steps_down = any(re.match("kjit: (stepping down|confirming)", line) for line in child.stderr)
        child.kill()
    assert steps_down


def test_a_mistake_in_a_header(tmp_path, capfd):
    files = {"a.cpp": module_with('#include "inner/b.h"'), "inner/b.h": "// one\nint f() { return valeu; }"}
    assert f"{tmp_path}/inner/b.h:2:" in failure(capfd, build, tmp_path, files)


def test_inline_sources_count_their_own_lines(capfd):
    cuda = "// one\n__global__ void k() { mistaek(); }"
    message = failure(capfd, load_inline, unique("inline"), "", cuda)
    assert "cuda.cu:2:" in message
    assert "mistaek();" in message


@pytest.mark.parametrize(("file", "option"), [("a.cpp", "extra_cflags"), ("a.cu", "extra_cuda_cflags")])
def test_an_outdated_standard(tmp_path, capfd, file, option):
    message = failure(capfd, build, tmp_path, {file: module_with("void f() {}")}, **{option: ["-std=c++14"]})
    assert f"{file}:1:" in message
    assert re.search(r"hint: PyTorch .* take -std=c\+\+14 out", message)


def test_a_missing_definition_is_explained(tmp_path):
    with pytest.raises(ImportError, match=r"nothing defines f\(at::Tensor\)") as caught:
        build(tmp_path, {"a.cpp": module_with("void f(at::Tensor);")})
    assert "rename" not in str(caught.value)


def test_a_missing_library(tmp_path, capfd):
    assert "-lnowhere" in failure(capfd, build, tmp_path, {"a.cpp": "int x;"}, extra_ldflags=["-lnowhere"])


def test_a_second_module_is_shown_at_its_line(tmp_path, capfd):
    message = failure(capfd, build, tmp_path, {"a.cpp": module_with("void f() {}"), "b.cpp": module_with("void f();")})
    assert re.search(r"b\.cpp:3:1: error: this is a second PYBIND11_MODULE; the first is at a\.cpp:3", message)


def test_a_name_that_is_no_identifier(tmp_path, capfd):
    assert "must be an identifier" in failure(capfd, build, tmp_path, {"a.cpp": module_with("void f() {}")}, "my-ops")


def test_a_declaration_that_differs_names_the_definition(tmp_path):
    files = {"a.cpp": module_with("void f(const int &);"), "b.cpp": "void f(int) {}"}
    with pytest.raises(ImportError, match=r"missing: f\(int const&\)\nnearest: f\(int\)"):
        build(tmp_path, files)
