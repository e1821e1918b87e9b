"""Every example in the manual runs as written, or says why it can't. CONTRIBUTING.md has the rules."""

import contextlib
import http.server
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from kjit import cpp_extension
from support import BUILD, CASES, ROOT, stop_daemon

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# The architecture's listings show what kjit does inside, and are nothing to type.
MANUAL = [page for page in PAGES if page.name != "architecture.md"]

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
MARK = re.compile(r"<!-- (fails with:|needs a GPU:|not run:|run by) (\S.*) -->\n\Z")
FILE_NAME = re.compile(r"`([\w/.]+\.\w+|Makefile)`:\n\n\Z")
LANGUAGES = ("sh", "python", "ipython")


@dataclass
class Block:
    language: str
    text: str
    mark: str  # with no colon, or empty
    remark: str
    file: str  # which the reader saves it as, or empty


def blocks_in(text):
    for fence in FENCE.finditer(text):
        before = text[: fence.start()]
        mark, file = MARK.search(before), FILE_NAME.search(before)
        words = (mark[1].rstrip(":"), mark[2]) if mark else ("", "")
        yield Block(fence[2], fence[3], *words, file[1] if file and fence[2] not in ("sh", "text") else "")


def blocks(page):
    return list(blocks_in(page.read_text()))


def problem_of(block, page, others):
    """Why nothing would try the block, or None."""
    if block.mark == "run by":
        test = ROOT / block.remark
        return None if test.is_file() and f"docs/{page.name}" in test.read_text() else "that test doesn't read the page"
    if block.file:
        is_used = any(block.file in other.text for other in others if other is not block and other.language != "text")
        return None if is_used else "no example uses this file"
    if block.mark == "fails with" and block.language != "sh":
        return "only a command can be marked so"
    if block.language in (*LANGUAGES, "text") or block.mark == "not run":
        return None
    return "it is no example that can be run, and has no mark"


def runnable(page, language, has_gpu):
    marks = ("", "needs a GPU") if has_gpu else ("", "fails with")
    return [block for block in blocks(page) if block.language == language and block.mark in marks and not block.file]


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def pages_with(language):
    """A page is tried on a GPU too if it needs one, or would use one."""
    cases = []
    for page in MANUAL:
        if runnable(page, language, False):
            cases.append(pytest.param(page, False, id=page.name))
        uses_gpu = any(block.mark == "needs a GPU" or '"cuda"' in block.text for block in blocks(page))
        if uses_gpu and runnable(page, language, True):
            cases.append(pytest.param(page, True, id=f"{page.name}-gpu", marks=pytest.mark.gpu))
    return pytest.mark.parametrize(("page", "has_gpu"), cases)


@by_name(MANUAL)
def test_no_example_is_left_out(page):
    found = blocks(page)
    assert len(re.findall(r"^ *(?:```|~~~)", page.read_text(), re.MULTILINE)) == 2 * len(found)
    assert [(why, block.text) for block in found if (why := problem_of(block, page, found))] == []
    for block in found:
        if block.language == "sh":
            subprocess.run(["sh", "-n"], input=block.text, text=True, check=True)
        if block.language == "python":
            compile(block.text, page.name, "exec")


@pytest.mark.parametrize(
    "text",
    [
        "```\nkjit warm\n```",
        "```cuda\nint x;\n```",
        "Save `unused.cu`:\n\n```cuda\nint x;\n```",
        "<!-- not run: -->\n```make\nall:\n```",
        "<!-- run by tests/support.py -->\n```make\nall:\n```",
    ],
)
def test_an_example_that_nothing_tries_is_noticed(text):
    [block] = blocks_in(text)
    assert problem_of(block, Path("new.md"), [block])


# What a page's prose says that the reader has, besides kernels/ and the files of tests/cases/add2.
LOADS = """
from torch.utils.cpp_extension import load_inline
load_inline("ops", "torch::Tensor twice(torch::Tensor x) { return 2 * x; }", functions=["twice"])
"""
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
add2 = CUDAExtension("add2", ["binding/ops.cpp", "kernel/pairsum.cu"], include_dirs=["include"])
setup(name="add2", ext_modules=[add2], cmdclass={"build_ext": BuildExtension})
"""
GIVEN = {
    "train.py": LOADS,
    "evaluate.py": LOADS,
    "package/setup.py": SETUP,
    "kernel.cu": "__global__ void kernel() {}",
    "host.cpp": "int host() { return 0; }",
    "main.cu": "int main() {}",
}
EXAMPLE_STORE = "redis://cache.example.com:6379"
LACKING = (
    "hiprtc was not found|no nvcc|bin/nvcc: install|CUDA_HOME environment|ptrace|ERR_NVGPUCTRPERM"
    "|(?:gdb|compute-sanitizer|ncu|cmake): (?:command )?not found"
)


class Store(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_HEAD()

    def do_HEAD(self):
        self.send_response(200 if self.path in self.server.objects else 404)
        self.send_header("Content-Length", str(len(self.body())))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body())

    def body(self):
        return b"" if self.command == "PUT" else self.server.objects.get(self.path, b"")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def local_store():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
        assert server.objects


@pytest.fixture
def run(page, tmp_path, prepared):
    """Runs a command in a folder that holds the files which the page names. pip installs into that folder."""
    for folder in (ROOT / "kernels", *(CASES / "add2").iterdir()):
        shutil.copytree(folder, tmp_path / folder.name, copy_function=shutil.copyfile)
    shutil.copytree(CASES / "add2", tmp_path / "package", copy_function=shutil.copyfile)
    (tmp_path / "package").chmod(0o755)
    if page.name == "c.md":
        (tmp_path / "build").symlink_to(BUILD)
    files = {**GIVEN, "bin/pip": '#!/bin/sh\nexec python -m pip "$@"'}
    for name, text in {**files, **{block.file: block.text for block in blocks(page) if block.file}}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin/pip").chmod(0o755)
    pythons = Path(sys.executable).parent
    if not (pythons / "python").exists():  # a system may have only python3
        (tmp_path / "bin/python").symlink_to(sys.executable)
    folders = [
        tmp_path / "bin",
        BUILD / "bin",
        pythons,
        os.environ["PATH"],
        Path(os.getenv("CUDA_HOME", "/usr/local/cuda"), "bin"),
    ]
    variables = {
        **os.environ,
        "PATH": os.pathsep.join(map(str, folders)),
        "KJIT_PYTHON": sys.executable,
        "KJIT_PACKAGE_DIRS": sysconfig.get_path("purelib"),
        "TORCH_EXTENSIONS_DIR": str(tmp_path / "extensions"),
        "PIP_TARGET": str(tmp_path / "installed"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_CACHE_DIR": "1",
        "DEBUGINFOD_URLS": "",
    }
    if page.name == "cli.md":  # it exports the cache, so that had better be small
        variables["KJIT_CACHE_DIR"] = str(tmp_path / "own-cache")
    if (BUILD / "rocm").exists():
        variables.setdefault("ROCM_PATH", str(BUILD / "rocm"))

    def run(*command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=tmp_path, env=variables, text=True, **streams)
        print(done.stdout)
        if done.returncode and (lack := re.search(f".*(?:{LACKING}).*", done.stdout)):
            pytest.skip(lack[0])
        assert done.returncode == 0

    yield run
    for cache in tmp_path.glob("*-cache"):
        stop_daemon(cache)


def as_commands(block):
    if block.mark != "fails with":
        return block.text
    phrase = shlex.quote(block.remark)
    return f"if (\n{block.text}) > failure.log 2>&1; then exit 1; fi\ncat failure.log\ngrep -qF {phrase} failure.log\n"


@pages_with("sh")
def test_commands(page, has_gpu, run):
    script = "".join(map(as_commands, runnable(page, "sh", has_gpu)))
    with local_store() if EXAMPLE_STORE in script else contextlib.nullcontext("") as store:
        run("sh", "-ec", script.replace(EXAMPLE_STORE, store))


@pages_with("python")
def test_python(page, has_gpu, run):
    run(sys.executable, "-c", "\n".join(block.text for block in runnable(page, "python", has_gpu)))


@pages_with("ipython")
def test_cells(page, has_gpu, run):
    code = """
import sys, IPython
shell = IPython.InteractiveShell.instance()
for cell in ["%load_ext kjit", *sys.argv[1:]]:
    shell.run_cell(cell).raise_error()
"""
    pytest.importorskip("IPython")
    run(sys.executable, "-c", code, *(block.text for block in runnable(page, "ipython", has_gpu)))


def test_settings_has_every_variable_and_the_real_signatures():
    page = ROOT / "docs/settings.md"
    sources = [
        path for folder in ("cache", "client", "daemon", "protocol") for path in (ROOT / folder).rglob("*.[cp]*")
    ]
    text = "".join(path.read_text() for path in sources if path.suffix in (".c", ".py"))
    read = set(re.findall(r'"(KJIT_[A-Z_]+)"', text))
    assert [name for name in read if f"`{name}`" not in page.read_text() and not name.startswith("KJIT_RUN_")] == []
    shown = {}
    exec(blocks(page)[0].text, shown)
    for name in ("load", "load_inline", "build", "build_inline"):
        real = inspect.signature(getattr(cpp_extension, name)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in real]
        assert list(inspect.signature(shown[name]).parameters.values()) == bare


def prose_of(page):
    return FENCE.sub("", page.read_text())


# Those of the glossary's words that have no everyday meaning here. "core", "pass", "step" and "plan" have.
JARGON = (
    r"halves|(?:host|device) half|excerpts?|shards?|stubs?|traps?|surveys?|recipes?|verdicts?|memos?|splitter"
    r"|thin (?:binding|layer)|stand-ins?|step(?:s|ped)? down"
)


@by_name([*MANUAL, ROOT / "CHANGELOG.md"])
def test_no_sentence_needs_the_glossary(page):
    words = " ".join(re.sub(r"`[^`\n]*`", "", prose_of(page)).split())
    assert re.findall(rf"\b(?:{JARGON})\b", words, re.IGNORECASE) == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@by_name(PAGES)
def test_links_lead_somewhere(page):
    def is_there(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (target.suffix != ".md" or anchor in anchors_of(target))

    links = re.findall(r"\]\(([^)#\s]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "code", prose_of(page)))
    assert [link for link in links if "://" not in link[0] and not is_there(*link)] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
