"""The magics and the tutorial, in a real Jupyter kernel."""

import os
import re
import shutil
from xml.etree import ElementTree

import pytest

from support import HAS_GPU, ROOT

nbformat = pytest.importorskip("nbformat", reason="Jupyter is not installed")
nbclient = pytest.importorskip("nbclient", reason="Jupyter is not installed")

ADD = """__global__ void kernel(const float* a, const float* b, float* c, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) c[i] = a[i] + b[i];
}"""
TWO = "__global__ void one(int *x) { *x = 1; }\n__global__ void two(int *x) { *x = 2; }"


def client_for(notebook, folder):
    return nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}})


class Notebook:
    def __init__(self, client):
        self.client = client

    def outputs(self, source):
        cells = self.client.nb.cells
        cells.append(nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cells[-1], len(cells) - 1).outputs

    def run(self, source):
        """Gives what the cell showed, as plain text."""
        outputs = self.outputs(source)
        assert not [output for output in outputs if output.output_type == "error"], outputs
        return "".join(output.get("text") or output.data["text/plain"] for output in outputs)

    def error(self, source):
        """Gives all that is shown of the cell's error. A build may have left its progress before that."""
        *before, output = self.outputs(source)
        assert all(each.get("text", "").startswith("kjit: ") or each.data == {"text/plain": ""} for each in before)
        return "\n".join(output.traceback)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def notebook(request, tmp_path_factory):
    client = client_for(nbformat.v4.new_notebook(), tmp_path_factory.mktemp("notebook"))
    client.allow_errors = True
    with client.setup_kernel(env={**os.environ, "KJIT_TARGET": request.param}):
        opened = Notebook(client)
        opened.run(f"%load_ext kjit\nimport numpy as np, torch\ntorch.set_default_device('{request.param}')")
        yield opened


@pytest.mark.parametrize("magic", ["kernel", "cuda", "hip"])
def test_a_cell_becomes_a_kernel_with_a_card(notebook, magic):
    cell = f'%%{magic} k --flags "-DA=1 -DB={{len(np.ones(2))}}" --flags -DC=4\n// {magic}\n'
    cell += "__global__ void set(int *x) { *x = A + B + C; }"
    (card,) = notebook.outputs(cell)
    assert "set(int* x)" in card.data["text/html"] and "build time" in card.data["text/html"]
    assert notebook.run("x = torch.zeros(1).int(); k[1, 1](x); x.item(), k.cache_hit") == "(7, False)"
    notebook.run(cell)
    assert notebook.run("k.cache_hit") == "True"


def test_a_bare_cell_s_kernels_keep_their_own_names(notebook):
    assert len(notebook.outputs(f"%%cuda\n// no int main() here\n{TWO}")) == 2
    notebook.run(
        '%%hip --entry "in::set<3>"\nnamespace in { template <int N> __global__ void set(int *x) { *x = N; } }'
    )
    calls = "x = torch.zeros(3).int(); one[1, 1](x); two[1, 1](x[1:]); set[1, 1](x[2:]); del set; x.tolist()"
    assert notebook.run(calls) == "[1, 2, 3]"


PROGRAM = """#include <cstdio>
#include <cuda_fp16.h>
__managed__ float answer;
__global__ void square(float x) { __half h = x; answer = h * h; }
int main() {
    printf("given %d\\n", GIVEN);
    square<<<1, 1>>>(GIVEN);
    if (cudaDeviceSynchronize() == cudaSuccess) printf("squared %g\\n", answer);
}"""


def test_a_cell_with_a_main_runs_as_a_program(notebook, prepared):
    shown = notebook.run(f"%%cuda --flags -DGIVEN=7\n{PROGRAM}")
    assert "given 7\n" in shown
    assert ("squared 49\n" in shown, "no GPU was found" in shown) == (HAS_GPU, not HAS_GPU)
    assert notebook.error("%%cuda\nint main() { return 3; }") == "the program ended with status 3"
    assert "<cell>:3" in notebook.outputs("%%cuda\nint main() {\n    return typo;\n}")[-1].evalue


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on the PATH")
def test_a_program_without_pytorch(monkeypatch, capsys):
    from kjit._notebook import program

    monkeypatch.setattr("kjit._program._has_pytorch_for_a_gpu", lambda: False)
    program.run_program("#include <cstdio>\nint main() { puts(WORDS); }", ['-DWORDS="by nvcc"'])
    assert capsys.readouterr().out == "by nvcc\n"


def test_an_extension_that_launches_says_when_there_is_no_gpu(notebook, prepared):
    shown = notebook.run("%%extension ops\n__global__ void k() {}\nvoid run(torch::Tensor) { k<<<1, 1>>>(); }")
    assert ("no GPU was found" in shown) == (not HAS_GPU)


def test_entries_and_targets(notebook):
    notebook.run(f"%%kernel k --entry two\n{TWO}")
    notebook.run('%%kernel t --entry="set<3>"\ntemplate <int N> __global__ void set(int *x) { x[1] = N; }')
    assert notebook.run("x = torch.zeros(2).int(); k[1, 1](x); t(x, grid=1, block=1); x.tolist()") == "[2, 3]"
    assert "for sm_80" in notebook.run(f"%%kernel k --target sm_80\n{ADD}")
    assert re.search(r"^\s*ret;$", notebook.run("k.ptx"), re.MULTILINE)


@pytest.mark.parametrize("options", ["", "--entry kernel --grid-limit 2", "--isolated"])
def test_the_binary_preset(notebook, options):
    notebook.run(f"%%hip vector_add --preset binary_f32 {options}\n{ADD}")
    for array in ("torch.rand(30, 100)", "np.ones(1001, 'float32')", "torch.ones(0)"):
        check = "type(c) is type(a) and c.shape == a.shape and bool((c == 2 * a).all())"
        assert notebook.run(f"a = {array}; c = vector_add(a, a); {check}") == "True"
    for call, words in {
        "vector_add(torch.ones(2), torch.ones(3))": "the arrays' shapes differ: (2,) and (3,)",
        "vector_add(np.ones(2), np.ones(2))": "a must hold float32, not float64",
        "vector_add(a, [1.0])": "b must be a PyTorch, NumPy, CuPy or JAX array, not list",
        "vector_add(a)": "this kernel is called with (a, b), not 1 arguments",
    }.items():
        assert notebook.error(call) == words


def test_the_unary_preset_keeps_to_its_grid_limit(notebook):
    cell = "__global__ void k(const float *x, float *out, size_t n) { out[0] = gridDim.x + x[0]; }"
    notebook.run(f"%%kernel blocks --preset unary_f32 --grid-limit 3\n{cell}")
    assert notebook.run("[blocks(torch.zeros(n))[0].item() for n in (1, 257, 10_000)]") == "[1.0, 2.0, 3.0]"


def test_an_isolated_fault_costs_one_cell(notebook):
    notebook.run('%%kernel k --isolated\n__global__ void k(float *x, long long i) { x[i] += 1; printf("ran\\n"); }')
    assert notebook.run("x = torch.zeros(3); k[1, 1](x, 1)") == "ran\n"
    assert re.fullmatch(r".*illegal.*\nYour arrays are as they were.", notebook.error("k[1, 1](x, 1 << 44)"))
    assert notebook.run("k(x, 2, grid=1, block=1); x.tolist()") == "ran\n[0.0, 1.0, 1.0]"


def test_isolated_views_of_one_array_stay_one_or_are_refused(notebook):
    notebook.run("%%kernel k --isolated\n__global__ void k(const float *a, float *b, float *c) { *b = 5, c[1] = *a; }")
    assert notebook.run("x = torch.zeros(4); k[1, 1](x[:], x.view(2, 2), x); x.tolist()") == "[5.0, 5.0, 0.0, 0.0]"
    assert notebook.run("x[0] = 1; k[1, 1](x[:1], x[1:2], x[2:]); x.tolist()") == "[1.0, 5.0, 0.0, 1.0]"
    assert "b and a overlap" in notebook.error("k[1, 1](x, x[1:], torch.zeros(2))")


def test_a_compile_error_points_at_the_cell_s_line(notebook):
    shown = notebook.error("%%kernel k\n__global__ void k(int *x) {\n    *x = typo;\n}")
    assert re.match(r"<cell>:3\b.*typo", shown) and "^" in shown and ".py" not in shown


@pytest.mark.parametrize(
    ("first_line", "body", "words"),
    [
        ("%%kernel", ADD, "needs one Python name for the result, as in %%kernel scale"),
        ("%%cuda", "__global__ void lambda() {}", "give one on the first line"),
        ("%%cuda", "__global__ void k(int) {}\n__global__ void k(float) {}", "share a name"),
        ("%%cuda --isolated", PROGRAM, "unknown option --isolated: use --flags"),
        ("%%cuda k", PROGRAM, "takes no name"),
        ("%%kernel my kernel", ADD, "not 'my kernel'"),
        ("%%kernel k --fast", ADD, "unknown option --fast"),
        ("%%kernel k --entry", ADD, "--entry needs a value"),
        ("%%kernel k --flags '-O3", ADD, "a quote is left open"),
        ("%%kernel k --preset ternary", ADD, "unknown preset ternary: use binary_f32 or unary_f32"),
        ("%%kernel k --preset unary_f32", ADD, "needs a kernel of (const float* x, float* out, int n)"),
        ("%%kernel k --preset binary_f32 --grid-limit 0", ADD, "positive number"),
        ("%%kernel k --grid-limit 4", ADD, "needs --preset"),
        ("%%kernel k --target tpu", ADD, "unknown target"),
        ("%%kernel k", "// nothing", "has no kernel"),
        ("%%kernel k", TWO, "several kernels (one, two)"),
        ("%%kernel k --entry three", TWO, '"three" is not among'),
        ("%%extension e", "int f() { return 1; }", "name some in --functions"),
        ("%kjit nonsense", "", "nonsense"),
    ],
)
def test_bad_input_gets_one_sentence(notebook, first_line, body, words):
    shown = notebook.error(f"{first_line}\n{body}")
    assert words in shown and "\n" not in shown


def test_the_command_line(notebook):
    assert '"hits"' in notebook.run("%kjit cache stats --json")


def test_an_extension(notebook, prepared):
    cell = "%%extension ops\nstatic int two(torch::Tensor) { return 2; }\n"
    cell += "torch::Tensor twice(torch::Tensor x) {\n    %s;\n}"
    notebook.run(cell.replace("%s", "return x * two(x)"))
    assert notebook.run("ops.twice(torch.ones(1)).item(), hasattr(ops, 'two')") == "(2.0, False)"
    shown = notebook.error(cell.replace("%s", "return no_such_name_anywhere"))
    assert "<cell>:4" in shown and ".py" not in shown


def test_a_verbose_extension_shows_its_time(notebook, prepared):
    cell = f"%%extension ops --verbose\ntorch::Tensor more(torch::Tensor x) {{ return x + {os.getpid()}; }}"
    outputs = notebook.outputs(cell)
    assert re.search(r"main\.cpp +lean", "".join(output.get("text", "") for output in outputs))
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)


SLOW_BUILD = """
import os, unittest.mock, kjit.cpp_extension
with unittest.mock.patch.dict(os.environ, CXX={compiler!r}, KJIT_ROUTE="exact"):
    kjit.cpp_extension.build("slow", [{source!r}], build_directory=".", is_python_module=False, verbose=True)
"""


def test_a_slow_build_has_a_bar_and_a_timeline(notebook, tmp_path, monkeypatch):
    compiler, source = tmp_path / "slow-c++", tmp_path / "<b>&slow.cpp"
    compiler.write_text('#!/bin/sh\ncase "$*" in *slow.cpp*) sleep 3.2;; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    source.write_text("int f() { return 1; }")
    messages, process = [], notebook.client.process_message
    monkeypatch.setattr(notebook.client, "process_message", lambda *given: messages.append(given[0]) or process(*given))
    outputs = notebook.outputs(SLOW_BUILD.format(compiler=str(compiler), source=str(source)))
    updates = [each["content"]["data"]["text/plain"] for each in messages if each["msg_type"] == "update_display_data"]
    assert any(re.match(r"kjit: building slow \[-+\] 0/1 files, \d+ s: host on <b>&slow", bar) for bar in updates)
    bar, timeline = (output.data for output in outputs if output.output_type == "display_data")
    assert bar == {"text/plain": ""}
    texts = list(ElementTree.fromstring(timeline["text/html"]).itertext())
    assert "<b>&slow.cpp" in texts and "host" in texts


@pytest.mark.parametrize("notebook", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_an_extension_with_a_kernel(notebook):
    notebook.run("""%%extension ops --flags -DSTEP=3
__global__ void bump(float *x) { x[threadIdx.x] += STEP; }
void bumped(torch::Tensor x) { bump<<<1, x.numel()>>>(x.data_ptr<float>()); }""")
    assert notebook.run("x = torch.zeros(2); ops.bumped(x); x.tolist()") == "[3.0, 3.0]"


def test_the_tutorial(target, tmp_path, prepared):
    """Its cells check their own results."""
    tutorial = nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if target == "cpu" else {}
    client_for(tutorial, tmp_path).execute(env={**os.environ, **hidden, "KJIT_TARGET": target})
    shown = [output.get("data", {}) for cell in tutorial.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in shown) == 3
    assert sum(data.get("text/plain", "").count("matches") for data in shown) == 7
