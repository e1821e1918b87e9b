"""The examples in the README and docs/ run as written. The protocol's and shipping's have tests of their own."""

import inspect
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from kjit import cpp_extension
from support import BUILD, CASES, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# What a page's prose says that the reader has.
GIVEN = {
    "debugging.md": "import kjit\nfrom pathlib import Path\nPath('mine.cu').write_text('__global__ void k() {}')",
    "hip.md": "import kjit\nsource = '__global__ void k() {}'",
    "tuning.md": '''
import kjit, pathlib, torch
device, n = "cuda" if torch.cuda.is_available() else "cpu", 64
a, b, c = torch.rand(3, n, n, device=device)
tiled, grid, block = kjit.compile("""__global__ void k(const float *a, const float *b, float *c, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += a[blockIdx.x * n + i] * b[i * n + threadIdx.x];
    c[blockIdx.x * n + threadIdx.x] = sum;
}""").k, n, n
source = """template <int W> __global__ void scale(const float *x, float *out, int n) {
    for (int i = 0; i < W; i++) { int at = (blockIdx.x * blockDim.x + threadIdx.x) * W + i; out[at] = 2 * x[at]; }
}"""
''',
}
BETWEEN = {"tuning.md": "n = 4096\nx, out = torch.rand(2, n, device=device)"}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for tag, text in found if tag == language]


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language) and page.name not in ("protocol.md", "shipping.md")]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture
def run(tmp_path, prepared):
    """Runs a command in a folder that holds the files which the examples name."""
    for folder in (ROOT / "kernels", ROOT / "examples", *(CASES / "add2").iterdir()):
        shutil.copytree(folder, tmp_path / folder.name, copy_function=shutil.copyfile)
    (tmp_path / "build").symlink_to(BUILD)
    variables = {**os.environ, "KJIT_PYTHON": sys.executable, "TORCH_EXTENSIONS_DIR": str(tmp_path / "extensions")}
    variables["PATH"] += f":{os.path.dirname(sys.executable)}"
    variables["KJIT_PACKAGE_DIRS"] = sysconfig.get_path("purelib")
    if (BUILD / "rocm").exists():
        variables.setdefault("ROCM_PATH", str(BUILD / "rocm"))

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        if re.search("hiprtc was not found|no nvcc|bin/nvcc: install|CUDA_HOME environment", done.stderr):
            pytest.skip(done.stderr.splitlines()[-1])
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pages_with("python")
def test_python(page, run):
    run(
        sys.executable,
        "-c",
        GIVEN.get(page.name, "") + "\n" + f"\n{BETWEEN.get(page.name, '')}\n".join(blocks(page, "python")),
    )


@pytest.mark.parametrize("name", ["c.md", "cli.md", "debugging.md"])
def test_commands(name, run):
    """Installing is tried in tests/installing, and the GPU's tools in the tests of debugging."""
    lines = [line for text in blocks(ROOT / "docs" / name, "sh") for line in text.splitlines()]
    chosen = [line for line in lines if line.startswith(("kjit ", "export ", "cc "))]
    assert chosen
    run("sh", "-ec", "\n".join(chosen))


@pytest.mark.parametrize("name", ["getting-started.md", "slow-builds.md"])
def test_guides(name, run, tmp_path):
    """A reader saves each file that the page names, and types its commands in turn."""
    page = ROOT / "docs" / name
    for file, text in re.findall(
        r"`([\w.]+)`:\n\n```(?:cuda|py)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    ):
        (tmp_path / file).write_text(text)
    lines = [line for text in blocks(page, "sh") for line in text.splitlines() if not line.startswith("pip ")]
    assert lines
    run("sh", "-ec", "\n".join(['python() { "$KJIT_PYTHON" "$@"; }', *lines]))


def test_settings_has_every_variable_and_the_real_signatures():
    page = ROOT / "docs/settings.md"
    sources = [
        path for folder in ("cache", "client", "daemon", "protocol") for path in (ROOT / folder).rglob("*.[cp]*")
    ]
    text = "".join(path.read_text() for path in sources if path.suffix in (".c", ".py"))
    read = set(re.findall(r'"(KJIT_[A-Z_]+)"', text))
    assert [name for name in read if f"`{name}`" not in page.read_text() and not name.startswith("KJIT_RUN_")] == []
    shown = {}
    exec(re.sub(r"^(\w+\(.*?\))$", r"def \1: pass", blocks(page, "py")[0], flags=re.DOTALL | re.MULTILINE), shown)
    for name in ("load", "load_inline", "build", "build_inline"):
        real = inspect.signature(getattr(cpp_extension, name)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in real]
        assert list(inspect.signature(shown[name]).parameters.values()) == bare


def test_c(run, tmp_path):
    [body] = blocks(ROOT / "docs/c.md", "c")
    head = "#include <kjit.h>\nint fail(const char *), report(const char *);\n"
    head += "int f(void *a, void *b, void *out, int n, void *stream)"
    (tmp_path / "example.c").write_text(f"{head} {{\n{body}\nreturn 0; }}")
    run("cc", "-Wall", "-Werror", "-Ibuild/include", "-c", "example.c")


def test_cells(run):
    cells = [text for text in blocks(ROOT / "docs/notebooks.md", "") if text.startswith("%%")]
    assert cells
    code = """
import sys, IPython
shell = IPython.InteractiveShell.instance()
for cell in ["%load_ext kjit", *sys.argv[1:]]:
    shell.run_cell(cell).raise_error()
assert {"scale", "vector_add", "ops"} <= set(shell.user_ns)
"""
    pytest.importorskip("IPython")
    run(sys.executable, "-c", code, *cells)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    targets = re.findall(r"\]\(([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if "://" not in target and not (page.parent / target).exists()] == []
