"""The command line's help, options and errors, and `kjit compile`."""

import json
import re
import shutil
import subprocess

import pytest

from service_support import build, refusal, report, run, source, write
from support import ROOT


def commands(*parents):
    """Every command that the help leads to."""
    result = run(*parents, "--help")
    assert result.returncode == 0
    assert result.stdout.startswith(" ".join(["usage: kjit", *parents]))
    listed = result.stdout.partition("commands:\n")[2].partition("\n\n")[0]
    children = [line.split()[0] for line in listed.splitlines()]
    return [found for child in children for found in commands(*parents, child)] if children else [" ".join(parents)]


def test_every_command_has_help_and_is_in_the_manual():
    found = commands()
    assert "cache import" in found
    manual = (ROOT / "docs/cli.md").read_text()
    assert [command for command in found if f"`kjit {command}" not in manual] == []


@pytest.mark.parametrize("command", ["build", "ide"])
def test_the_python_commands_list_their_options(command):
    assert "-D, --define NAME[=VALUE]" in run(command, "--help").stdout
    assert "\\&cuda\\-cflags" in run("manual").stdout.partition(f"fBkjit {command}")[2].partition(".RE")[0]


def test_version():
    assert re.fullmatch(r"kjit \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dance"], "unknown command dance"),
        (["cache", "ls", "--colour"], "unknown option --colour"),
        (["cache", "ls", "--sort"], "a value must follow --sort"),
        (["cache", "ls", "extra"], "unexpected extra"),
        (["compile"], "expected FILE"),
        (["build", "name"], "expected NAME SOURCES"),
        (["build", "name", "a.cpp"], "expected -o OUT"),
        (["ide", "name", "a.cpp", "-I"], "a value must follow -I"),
    ],
)
def test_misuse(words, message):
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_compile_makes_template_instances(tmp_path):
    path = write(tmp_path / "k.cu", "template <class T, int N> __global__ void scale(T *x) { *x *= N; }")
    reply = report("compile", path, "--target=sm_90", "-k", "scale<float, 2>;scale<int, 3>")
    assert reply["kernels"] == ["scale<float, 2>", "scale<int, 3>"]


def test_compile_writes_ptx_for_such_a_name(tmp_path):
    path = write(tmp_path / "k.cu", "__global__ void one(int *x) { *x = 1; }\n__global__ void two(int *x) { *x = 2; }")
    report("compile", path, "-t", "sm_90", "-o", tmp_path / "k.ptx")
    ptx = (tmp_path / "k.ptx").read_text()
    assert ".target sm_90" in ptx and ptx.count(".entry ") == 2 and "\0" not in ptx
    assert "has no PTX" in refusal("compile", path, "-t", "cpu", "-o", tmp_path / "cpu.ptx")
    assert not (tmp_path / "cpu.ptx").exists()


def test_a_file_as_people_save_it_is_the_same_as_a_clean_one(tmp_path):
    text = source(8, "// ядро 内核")
    clean = build(write(tmp_path / "clean/k.cu", text))
    saved = write(tmp_path / "сохранён/k.cu", "\ufeff" + text.replace("\n", "\r\n"))
    assert build(saved).key == clean.key


def test_a_compile_error_starts_with_its_place(tmp_path):
    path = write(tmp_path / "k.cu", "\n__global__ void k() { oops; }\n")
    result = run("compile", path, "-t", "sm_90", "--json")
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:2")
    assert "oops" in json.loads(result.stdout)["error"]["log"]


def test_files_that_can_t_be_used_are_named(tmp_path):
    assert "missing.cu: No such file" in refusal("compile", tmp_path / "missing.cu")
    path = write(tmp_path / "k.cu", source(1))
    assert "can't write /no/folder/out" in refusal("compile", path, "-t", "sm_90", "-o", "/no/folder/out")
    assert "unknown target" in refusal("compile", path, "-t", "toaster")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("kjit ca", "cache"),
        ("kjit cache s", "show stats"),
        ("kjit cache ls --json --s", "--sort"),
        ("kjit compile k", ""),
    ],
)
def test_completion(line, offered):
    typing = f'COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _kjit; echo "${{COMPREPLY[*]}}"'
    program = run("completion", "bash").stdout + typing
    assert subprocess.check_output(["bash", "-c", program], text=True) == offered + "\n"


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_is_sound_and_has_every_command():
    page = run("manual").stdout
    typeset = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=page, capture_output=True, text=True)
    assert typeset.stderr == ""
    assert [command for command in commands() if f"kjit {command}" not in typeset.stdout] == []
