"""%%extension: a cell of PyTorch C++, with or without kernels, as a module."""

from __future__ import annotations

import re
from typing import Any

from kjit._notebook.cell import code_of, warn_if_launches_have_no_gpu

_DEFINITION = re.compile(r"^(?P<head>\w[^;{}()=#]*?)\b(?P<name>\w+)\s*\((?P<parameters>[^;{}]*)\)\s*\{", re.MULTILINE)
_NOT_EXPORTED = re.compile(r"\b(?:static|template|__global__|__device__)\b")


def _functions_over_tensors(code: str) -> list[str]:
    definitions = [found for found in _DEFINITION.finditer(code) if not _NOT_EXPORTED.search(found["head"])]
    return [found["name"] for found in definitions if re.search(r"\bTensor\b", found["head"] + found["parameters"])]


def build_extension(name: str, cell: str, functions: list[str], flags: list[str], verbose: bool) -> Any:
    """The include takes the place of the magic's line, so that every other line keeps its number."""
    code = code_of(cell)
    source = f'#line 1 "<cell>"\n#include <torch/extension.h>\n{cell}\n'
    if "PYBIND11_MODULE" not in code:
        functions = functions or _functions_over_tensors(code)
        if not functions:
            raise ValueError("the cell has no function over tensors and no PYBIND11_MODULE: name some in --functions")
        if bad := [function for function in functions if not all(map(str.isidentifier, function.split("::")))]:
            raise ValueError(f"{bad[0]!r} in --functions is not the name of a function")
        bindings = "".join(f'm.def("{function.split("::")[-1]}", &{function}); ' for function in functions)
        source += f"PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ {bindings}}}\n"
    elif functions:
        raise ValueError("--functions is for a cell that has no PYBIND11_MODULE of its own")

    from kjit.cpp_extension import load_inline

    if "__global__" in code or "<<<" in code:
        module = load_inline(name, cpp_sources="", cuda_sources=source, extra_cuda_cflags=flags, verbose=verbose)
        warn_if_launches_have_no_gpu(cell)
        return module
    return load_inline(name, cpp_sources=source, extra_cflags=flags, verbose=verbose)
