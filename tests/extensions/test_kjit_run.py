"""kjit run: what it starts, what it reaches, and how it ends."""

import os
import re
import select
import signal
import subprocess
import sys

import pytest

from extension_support import module_with, write

NO_BUILDS = "kjit: 0 builds (0 hits, 0 failed) in 0.0 s; files by route: 0 lean, 0 full, 0 exact\n"
SHOW = "import sys; print(sys.executable, *sys.argv[1:])"


def start(*words, cwd=None, **variables):
    variables = {**os.environ, "KJIT_PYTHON": sys.executable, **variables}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(["kjit", "run", *words], cwd=cwd, env=variables, text=True, **pipes)


def run(*words, **options):
    process = start(*words, **options)
    return (*process.communicate(timeout=600), process.returncode)


@pytest.mark.parametrize(
    "words", [["show.py"], ["plain"], ["./shebang"], ["folder"], ["-m", "show"], ["-c", SHOW], ["--", "show.py"]]
)
def test_python_in_every_form_is_kjits_own(tmp_path, words):
    files = {"show.py": SHOW, "plain": SHOW, "shebang": f"#!/no/such/python3\n{SHOW}", "folder/__main__.py": SHOW}
    write(tmp_path, files)
    (tmp_path / "shebang").chmod(0o755)
    assert run(*words, "--help", "a b", cwd=tmp_path) == (f"{sys.executable} --help a b\n", NO_BUILDS, 0)


def test_other_commands(tmp_path):
    assert run("sh", "-c", "yes | head -1; exit 5") == ("y\n", NO_BUILDS, 5)
    (tmp_path / "pytest").mkdir()
    assert run("pytest", "--version", cwd=tmp_path)[0].startswith("pytest ")
    assert run("no-such-thing") == ("", f"kjit: there is no script or command named no-such-thing\n{NO_BUILDS}", 127)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_too(number, tmp_path):
    with start("sh", "-c", "echo $$; read line", TMPDIR=str(tmp_path)) as process:
        command = os.pidfd_open(int(process.stdout.readline()))
        process.send_signal(number)
        assert process.stderr.read() == (NO_BUILDS if number == signal.SIGTERM else "")
        assert process.wait() == -number
        assert select.select([command], [], [], 30)[0]  # it closes its files a moment before it ends
        os.close(command)
    assert number == signal.SIGKILL or not list(tmp_path.iterdir())


DEEP_CALLER = """
import pytest, torch.utils.cpp_extension as loader
def test_private_entries():
    loader.verify_ninja_availability()
    folder = loader._get_build_directory("deep", verbose=False)
    with pytest.raises(TypeError, match=r"_jit_compile.. missing"):
        loader._jit_compile("deep", ["a.cpp"], [], [], [], [], folder, False, with_cuda=None)
    module = loader._jit_compile("deep", ["a.cpp"], [], [], None, [], [], folder, False, None, None, True, False)
    assert module.f() == loader._import_module_from_library("deep", folder, True).f() == 4711
    assert loader.load("deep", ["a.cpp"]) is module
    with pytest.raises(RuntimeError):
        loader.load_inline("wrong", "int f() { return 1 }", functions="f")
"""


def test_builds_are_reached_below_a_command_and_counted(tmp_path):
    write(tmp_path, {"test_deep.py": DEEP_CALLER, "a.cpp": module_with("int f() { return 4711; }")})
    output, errors, status = run("sh", "-c", f"{sys.executable} -m pytest -q; exit $?", cwd=tmp_path)
    assert status == 0, output
    summary = r"kjit: 3 builds \(1 hit, 1 failed\) in \d+\.\d s; files by route: 2 lean, 0 full, 0 exact\n"
    assert re.fullmatch(summary, errors)
