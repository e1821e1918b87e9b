"""What kjit doesn't expand or include itself: installed headers, with their macros and their own includes."""

import ctypes
import os
from pathlib import Path

import pytest
import torch

from extension_support import build, python, routes, write

needs_cuda_headers = pytest.mark.skipif(not torch.version.cuda, reason="CUDA_INC_PATH needs a PyTorch for CUDA")

INSTALLED = {
    "macros.h": """
        #define PAIR 1, 2
        #define PAIR_AGAIN PAIR
        #define TWICE(x) x, x
        #define SAME(x) x
        #define IN_PARENTHESES (1, 2)
        #define ONE (0, 1)
        #define GLUE(a, b) a##b
        #define SECOND_OF(a, b, ...) b
        #if NEVER
        #define ONE_HERE 1, 2
        #else
        #define ONE_HERE 1
        #endif
    """,
    "cuda_chooser.h": """
        #define CHOSEN <FOLDER/chosen.h>
        #define FOLDER first
        #include CHOSEN
        #ifdef PLUGIN
        #include PLUGIN
        #endif
    """,
    "first/chosen.h": "#define FROM_CHOSEN 2\n#define QUOTE(x) #x\n",
    "cuda_caller.h": "#define IN(name) <first/name.h>\n#include IN(chosen)\n",
    "cuda_paster.h": "#define IN(a, b) <first/a##b.h>\n#include IN(cho, sen)\n",
    "names_plugin.h": "#define PLUGIN <plugin.h>\n",
    "plugin.h": "#define FROM_PLUGIN 3\n",
}
COUNTING = """
#include <macros.h>
#define THIRD(a, b, c, ...) c
#define COUNT(...) THIRD(__VA_ARGS__, 2, 1, 0)
#define SECOND(x) SECOND_OF(x, 9, 9)
#define APPLY(macro, arguments) macro arguments
#define ADD(a, b) (a + b)
static int (ADD)(int, int) { return 0; }
#define LISTED(...) {__VA_ARGS__}
#define SIZE(x) sizeof((char[])LISTED(x))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    write(folder, INSTALLED)
    return folder


def probe(folder, code, expression, **options):
    text = f'{code}\nextern "C" long probe() {{ return {expression}; }}'
    return ctypes.CDLL(build(folder, {"a.cpp": text}, is_python_module=False, **options)).probe()


@needs_cuda_headers
@pytest.mark.parametrize(
    ("expression", "right", "route"),
    [
        ("COUNT(PAIR)", 2, "exact"),
        ("COUNT(PAIR_AGAIN)", 2, "exact"),
        ("COUNT(TWICE(7))", 2, "exact"),
        ("COUNT(SAME(PAIR))", 2, "exact"),
        ("COUNT(GLUE(PA, IR))", 2, "exact"),
        ("SECOND(PAIR)", 2, "exact"),
        ("APPLY(ADD, IN_PARENTHESES)", 3, "exact"),
        ("COUNT(ONE) + COUNT(ONE_HERE) + COUNT((PAIR)) + COUNT(GLUE(1, 0)) + SIZE(PAIR)", 6, "lean"),
    ],
)
def test_a_comma_that_an_installed_macro_gives(tmp_path, monkeypatch, installed, expression, right, route):
    monkeypatch.setenv("CUDA_INC_PATH", str(installed))
    assert (probe(tmp_path, COUNTING, expression, with_cuda=True), routes()) == (right, [route])


@needs_cuda_headers
@pytest.mark.parametrize(
    ("start", "right", "route"),
    [
        ("#include <cuda_chooser.h>", 2, "lean"),
        ("#include <cuda_caller.h>", 2, "lean"),
        ("#include <cuda_paster.h>", 2, "exact"),
        ("#define PLUGIN <plugin.h>\n#include <cuda_chooser.h>", 3, "exact"),
        ("#include <names_plugin.h>\n#include <cuda_chooser.h>", 3, "exact"),
    ],
)
def test_an_include_that_an_installed_header_computes(tmp_path, monkeypatch, installed, start, right, route):
    monkeypatch.setenv("CUDA_INC_PATH", str(installed))
    code = f"{start}\n#if FROM_PLUGIN\nint v = 3;\n#elif FROM_CHOSEN\nint v = 2;\n#else\nint v = 0;\n#endif\n"
    code += "#define WIDTH 1\n"
    assert (probe(tmp_path, code, "v + sizeof(QUOTE(WIDTH)) - 6", with_cuda=True), routes()) == (right, [route])


@needs_cuda_headers
def test_a_file_that_shadows_a_computed_include(tmp_path, monkeypatch, installed):
    monkeypatch.setenv("CUDA_INC_PATH", str(installed))
    write(tmp_path, {"own/first/chosen.h": "#define FROM_CHOSEN 5\n"})
    options = {"with_cuda": True, "extra_include_paths": [tmp_path / "own"]}
    assert probe(tmp_path, "#include <cuda_chooser.h>", "FROM_CHOSEN", **options) == 5


def test_a_macro_that_is_a_word_of_pytorchs_matters_only_in_the_excerpt(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_ROUTE", "lean")
    code = "#define GLOBAL\n#include <ATen/ATen.h>\nGLOBAL"
    assert probe(tmp_path, code, "at::ones({3}).numel()") == 3
    for word, use in [("numel", "0"), ("hann_window", "at::hann_window(3).numel()")]:
        with pytest.raises(RuntimeError, match=f"the macro {word} changes PyTorch's headers"):
            probe(tmp_path, f"#define {word} {word}\n#include <ATen/ATen.h>", use)


def test_a_header_of_pytorchs_that_is_edited_by_hand(tmp_path):
    real, copy = Path(torch.__file__).parent, tmp_path / "packages/torch"
    (copy / "include/torch").mkdir(parents=True)
    for path in real.iterdir():
        if path.name not in ("include", "__pycache__"):
            (copy / path.name).symlink_to(path)
    write(copy, {"include/torch/extension.h": ""})
    (source,) = write(tmp_path, {"a.cpp": '#include <c10/deep/value.h>\nextern "C" auto f() { return VALUE; }'})
    code = "import sys, kjit.cpp_extension as k; b = k.build('a', sys.argv[1:], is_python_module=False)\n"
    code += "print(b.cache_hit, open(b.path, 'rb').read().count(b'second value'))"
    seen = []
    for value in ("first  value", "second value", "first  value"):
        write(copy, {"include/c10/deep/value.h": f'#define VALUE "{value}"'})
        path = os.pathsep.join([str(copy.parent), os.environ["PYTHONPATH"]])
        seen.append(python(code, source, PYTHONPATH=path, KJIT_ROUTE="exact").stdout.strip())
    assert seen == ["False 0", "False 1", "True 0"]
