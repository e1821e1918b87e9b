"""Never stale and never stuck, for PyTorch extensions."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from sandbox import sandbox
from service_support import blobs, daemon, helpers, report, run, script, wait_until, write

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("prepared")]
pytest.importorskip("torch", reason="PyTorch is not installed")

# The exact route would take half a minute over PyTorch's headers, so its source has none.
SOURCES = {
    "lean": '#include <torch/extension.h>\n#include "outer.h"\n'
    'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("value", [] { return VALUE; }); }\n',
    "exact": '#include "outer.h"\nextern "C" int value() { return VALUE; }\n',
}
on_each_route = pytest.mark.parametrize("project", SOURCES, indirect=True)
IN_CHILDREN = """
import os, sys, torch, kjit.cpp_extension as extension
folder, name, count = sys.argv[1:]
for _ in range(int(count)):
    if not os.fork():
        module = extension.load(name, [f"{folder}/op.cpp"], extra_include_paths=[f"{folder}/first", f"{folder}/second"])
        os.write(1, f"{module.value()} {'hit' if extension.last_build().cache_hit else 'miss'}\\n".encode())
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(int(count))]))
"""


class Project:
    """op.cpp includes outer.h, which names value.h through a macro. value.h is in the second include folder."""

    def __init__(self, folder, route, name):
        self.folder, self.route, self.name = folder, route, name
        write(folder / "op.cpp", f"{SOURCES[route]}int {name}_is_new;\n")
        write(folder / "outer.h", "#define HEADER <value.h>\n#include HEADER\n")
        (folder / "first").mkdir()
        self.header = self.define(1)

    def define(self, value, place="second"):
        return write(self.folder / place / "value.h", f"#define VALUE {value}\n")

    def load(self):
        from kjit.cpp_extension import last_build, load

        includes = [str(self.folder / "first"), str(self.folder / "second")]
        is_module = self.route == "lean"
        loaded = load(
            self.name, [str(self.folder / "op.cpp")], extra_include_paths=includes, is_python_module=is_module
        )
        self.library = Path(loaded.__file__ if is_module else loaded)
        assert [file.route for file in last_build().files] == [self.route]
        return (loaded if is_module else ctypes.CDLL(loaded)).value(), "hit" if last_build().cache_hit else "miss"

    def load_elsewhere(self, processes=1, prefix=(), **variables):
        command = [*prefix, sys.executable, "-c", IN_CHILDREN, self.folder, self.name, str(processes)]
        done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        self.warnings = [line for line in done.stderr.splitlines() if "can't" in line]
        return sorted((int(value), word) for value, word in map(str.split, done.stdout.splitlines()))


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    route = getattr(request, "param", "lean")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "built"))
    if route != "lean":
        monkeypatch.setenv("KJIT_ROUTE", route)
    return Project(tmp_path / "project", route, tmp_path.name)


@on_each_route
def test_a_deep_header_edited_with_its_size_and_date_kept_and_then_put_back(project):
    before = project.header.stat()
    seen = []
    for value in (1, 2, 1):
        os.utime(project.define(value), ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(project.load())
    assert seen == [(1, "miss"), (2, "miss"), (1, "hit")]
    (miss,) = [miss for miss in report("cache", "why")["misses"] if miss["kind"] == "extension"][:1]
    assert miss["reasons"] == ["second/value.h changed"]


@pytest.mark.parametrize("project", ["exact"], indirect=True)
def test_why_names_the_source_that_changed(project):
    from kjit.cpp_extension import load

    for value in (1, 2):
        sources = [write(project.folder / "a.cpp", "int a;"), write(project.folder / "b.cpp", f"int b = {value};")]
        load(project.name, list(map(str, sources)), is_python_module=False)
    misses = [miss["reasons"] for miss in report("cache", "why")["misses"] if miss["kind"] == "extension"]
    assert misses[0] == ["b.cpp changed"]


@on_each_route
def test_a_shadow_then_a_failure_then_a_copy(project, tmp_path):
    assert project.load() == (1, "miss")
    shadow = project.define(2, "first")
    assert project.load() == (2, "miss")
    shadow.write_text("#error not yet\n")
    with pytest.raises(RuntimeError, match="not yet"):
        project.load()
    shadow.unlink()
    project.folder = shutil.copytree(project.folder, tmp_path / "copy", copy_function=shutil.copy)
    assert project.load() == (1, "hit")
    project.define(3)
    assert project.load() == (3, "miss")


@pytest.mark.parametrize("project", ["exact"], indirect=True)
def test_another_compiler(project, tmp_path, monkeypatch):
    project.header.write_text("")
    seen = []
    for value in (1, 2):
        monkeypatch.setenv("CXX", str(script(tmp_path / "g++", f'exec c++ -DVALUE={value} "$@"')))
        seen.append(project.load())
    assert seen == [(1, "miss"), (2, "miss")]


@pytest.mark.parametrize("project", ["exact"], indirect=True)
def test_another_pytorch(project, tmp_path, monkeypatch):
    import torch

    real, other = Path(torch.__file__).parent, tmp_path / "other/torch"
    other.mkdir(parents=True)
    for part in real.iterdir():
        (other / part.name).symlink_to(part)
    (other / "version.py").unlink()
    write(other / "version.py", (real / "version.py").read_text() + "git_version = 'another'\n")
    program = f"""
from kjit.cpp_extension import last_build, load
load("op", ["{project.folder}/op.cpp"], ["-I{project.folder}/second"], is_python_module=False)
print(last_build().cache_hit)
"""
    paths = [os.environ["PYTHONPATH"], f"{other.parent}:{os.environ['PYTHONPATH']}", os.environ["PYTHONPATH"]]
    hits = [
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": path})
        for path in paths
    ]
    assert hits == [b"False\n", b"False\n", b"True\n"]


def frozen_compiler(project):
    """Stops the compiler proper while it is at work on the project."""

    def find():
        for each in helpers(process, "cc1plus"):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "-MD" in each.cmdline():
                    each.suspend()
                    return each

    process = daemon()
    return wait_until(find)


@pytest.mark.parametrize(
    "event", ["the header is edited", "the compiler is killed", "the daemon is killed", "eviction"]
)
def test_while_the_compiler_is_at_work(project, event):
    assert project.load() == (1, "miss")
    project.define(2)
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(project.load)
        compiler = frozen_compiler(project)
        if event == "the header is edited":
            project.define(3)
        elif event == "eviction":
            aside = {blob: blob.with_suffix(".aside") for blob in blobs(Path(os.environ["KJIT_CACHE_DIR"]))}
            for blob, place in aside.items():
                blob.rename(place)
        else:
            (compiler if "compiler" in event else daemon()).kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            compiler.resume()
        assert loading.result(timeout=300)[0] == 2
    if event == "eviction":
        for blob, place in aside.items():
            place.rename(blob)
    assert project.load()[0] == (3 if event == "the header is edited" else 2)


def test_64_processes_with_no_daemon_share_one_build(project):
    project.load()
    before = report("cache", "stats")["compiles"]
    project.define(2)
    project.load()
    per_build = report("cache", "stats")["compiles"] - before
    project.define(3)
    report("daemon", "stop")
    assert project.load_elsewhere(64) == [(3, "hit")] * 63 + [(3, "miss")]
    assert report("cache", "stats")["compiles"] == before + 2 * per_build


def test_a_damaged_library_and_damaged_blobs(project):
    cache = Path(os.environ["KJIT_CACHE_DIR"])
    assert project.load_elsewhere() == [(1, "miss")]
    (library,) = Path(os.environ["TORCH_EXTENSIONS_DIR"]).rglob(f"{project.name}_*.so")
    os.truncate(library, 1000)
    assert project.load_elsewhere() == [(1, "hit")]
    for kind in ("extension", "object"):
        (entry,) = report("cache", "ls", "--kind", kind, "--sort", "created", "-n", "1")["entries"]
        (blob,) = cache.glob(f"blobs/*/*-{entry['key']}")
        blob.write_bytes(b"?" + blob.read_bytes()[1:])
    assert project.load() == (1, "miss")


def test_a_read_only_cache_and_a_full_build_folder(project, tmp_path):
    assert project.load() == (1, "miss")
    report("daemon", "stop")
    with sandbox() as box:
        box.make_read_only(os.environ["KJIT_CACHE_DIR"])
        assert (project.load_elsewhere(prefix=box.prefix), project.warnings) == ([(1, "hit")], [])
        project.define(2)
        assert project.load_elsewhere(prefix=box.prefix) == [(2, "miss")]
        assert len(project.warnings) == 1
        project.define(1)
        box.mount_disk(tmp_path / "full", "size=64k")
        box.fill(tmp_path / "full")
        assert project.load_elsewhere(prefix=box.prefix, TORCH_EXTENSIONS_DIR=str(tmp_path / "full")) == [(1, "hit")]
        assert len(project.warnings) == 1


def test_an_export_warms_another_cache(project, tmp_path, monkeypatch):
    assert project.load() == (1, "miss")
    report("cache", "export", tmp_path / "pack")
    monkeypatch.setenv("KJIT_CACHE_DIR", str(tmp_path / "other"))
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "elsewhere"))
    try:
        report("cache", "import", tmp_path / "pack")
        assert project.load_elsewhere() == [(1, "hit")]
        project.define(2)
        assert project.load() == (2, "miss")
        assert {miss["kind"] for miss in report("cache", "why")["misses"]} == {"object", "link", "extension"}
    finally:
        run("daemon", "stop")
        shutil.rmtree(tmp_path / "other", ignore_errors=True)
        (tmp_path / "pack").unlink()
