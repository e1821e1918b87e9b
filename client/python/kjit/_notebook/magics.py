"""%%kernel, %%cuda, %%hip, %%extension and %kjit. See docs/notebooks.md."""

from __future__ import annotations

import functools
import re
import shlex
import subprocess
import sys
from typing import Any

from IPython.display import display

from kjit._errors import Error
from kjit._module import Kernel, Module, compile
from kjit._notebook.cell import code_of, has_main
from kjit._notebook.errors import without_traceback
from kjit._notebook.extension import build_extension
from kjit._notebook.isolated import IsolatedKernel
from kjit._notebook.options import Options, is_python_name
from kjit._notebook.presets import PRESETS, PresetKernel
from kjit._notebook.program import run_program

_LARGEST_GRID = 2**31 - 1
_KERNEL_OPTIONS = ("--entry", "--flags", "--target", "--preset", "--grid-limit"), ("--isolated",)


def _entry_of(module: Module, entry: str | None) -> Kernel:
    if entry is None and len(module.kernels) > 1:
        raise ValueError(f"the cell has several kernels ({', '.join(module.kernels)}): choose one with --entry")
    if entry is None and not module.kernels:
        raise ValueError(
            'the cell has no kernel: write a __global__ function, or name a template\'s with --entry "k<T>"'
        )
    return module[entry or module.kernels[0]]


def _read_preset(options: Options) -> tuple[str | None, int]:
    preset, limit = options.last("--preset"), options.last("--grid-limit")
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"unknown preset {preset}: use {' or '.join(PRESETS)}")
    if limit is not None and not preset:
        raise ValueError("--grid-limit needs --preset, since otherwise you choose the grid")
    if limit is not None and not re.fullmatch("0*[1-9][0-9]*", limit):
        raise ValueError(f"--grid-limit takes a positive number of blocks, not {limit}")
    return preset, int(limit or _LARGEST_GRID)


def _own_name(kernel: Kernel) -> str:
    """That of ns::scale<float> is scale."""
    name = re.split("[<(]", kernel.name.removeprefix("(anonymous namespace)::"))[0].rpartition("::")[2]
    if not is_python_name(name):
        raise ValueError(f"{name!r} can't be a name in Python: give one on the first line, as in %%cuda NAME")
    return name


def _prepared(kernel: Kernel, request: dict[str, Any], options: Options) -> Kernel:
    preset, grid_limit = _read_preset(options)
    identity = kernel._handle, kernel.name, kernel._seconds
    request = {**request, "target": kernel.target}
    isolated = IsolatedKernel(*identity, lambda runner: runner.load(**request))
    if options.last("--isolated") is not None:
        kernel = isolated
    return PresetKernel(*identity, preset, grid_limit, kernel, isolated) if preset else kernel


def _define_kernels(shell: Any, options: Options, cell: str) -> None:
    _read_preset(options)  # a mistake on the first line is reported before any in the source
    entry = options.last("--entry")
    request: dict[str, Any] = {
        "source": f"\n{cell}",  # the magic's own line is the cell's first
        "kernels": [entry] if entry and "<" in entry else [],
        "flags": options.words("--flags"),
        "target": options.last("--target"),
        "name": "<cell>",
    }
    module = compile(**request)
    takes_all = module.kernels and not options.name and not entry
    chosen = [module[name] for name in module.kernels] if takes_all else [_entry_of(module, entry)]
    named = {options.name or _own_name(kernel): _prepared(kernel, request, options) for kernel in chosen}
    if len(named) < len(chosen):
        raise ValueError(f"kernels of this cell share a name ({', '.join(module.kernels)}): choose one with --entry")
    shell.user_ns.update(named)
    for kernel in named.values():
        kernel.source = cell
        display(kernel)


def kernel_magic(shell: Any, line: str, cell: str) -> None:
    """Compiles the cell, and names its kernel NAME.

    %%kernel NAME [--entry KERNEL] [--flags "..."] [--target T] [--isolated]
                  [--preset binary_f32|unary_f32 [--grid-limit N]]
    """
    options = Options(line, *_KERNEL_OPTIONS)
    options.required_name("%%kernel scale")
    _define_kernels(shell, options, cell)


def cuda_magic(shell: Any, line: str, cell: str) -> None:
    """As %%kernel, but with no NAME each kernel keeps its own, and a cell with a `main` runs as a whole program.

    %%cuda [NAME] [the options of %%kernel]
    """
    options = Options(line, *_KERNEL_OPTIONS)
    if options.name is None and has_main(cell):
        run_program(cell, Options(line, ("--flags",)).words("--flags"))
    elif has_main(cell) and "<<<" in code_of(cell):
        raise ValueError(f"a cell with a main runs as a whole program, and takes no name: remove {options.name!r}")
    else:
        _define_kernels(shell, options, cell)


def extension_magic(shell: Any, line: str, cell: str) -> None:
    """Builds the cell as a PyTorch extension, and names the module NAME.

    %%extension NAME [--functions "f g"] [--flags "..."] [--verbose]
    """
    options = Options(line, ("--functions", "--flags"), ("--verbose",))
    functions = [name for word in options.words("--functions") for name in word.split(",") if name]
    module = options.required_name("%%extension ops")
    verbose = options.last("--verbose") is not None
    shell.user_ns[module] = build_extension(module, cell, functions, options.words("--flags"), verbose)


def command_magic(shell: Any, line: str) -> None:
    """Runs the kjit command, as in `%kjit cache stats`."""
    command = [sys.executable, "-m", "kjit", *shlex.split(line)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    print(done.stdout, end="")
    if done.returncode:
        raise Error(done.stderr.strip() or f"kjit ended with status {done.returncode}")
    print(done.stderr, end="", file=sys.stderr)


def load_ipython_extension(shell: Any) -> None:
    for magic, kind, names in (
        (kernel_magic, "cell", ("kernel",)),
        (cuda_magic, "cell", ("cuda", "hip")),
        (extension_magic, "cell", ("extension",)),
        (command_magic, "line", ("kjit",)),
    ):
        bound = without_traceback()(functools.update_wrapper(functools.partial(magic, shell), magic))
        for name in names:
            shell.register_magic_function(bound, kind, name)
