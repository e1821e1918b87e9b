"""Usage: TORCH_ROOT RUNTIME NAME LIBRARY...

Loads each library in a process of its own, over runtime.cpp. It calls the stubs that LIBRARY.stubs lists, and writes
what it sees to LIBRARY.report, for daemon/extension/check/libraries.c. As it has imported PyTorch, it also
answers the question for its loader that lies beside RUNTIME.
"""

import ctypes
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import loader_flags


def operators(torch: Any) -> set[str]:
    return set(torch._C._dispatch_get_all_op_names())


def describe_operator(torch: Any, name: str) -> str:
    """Its schema and its dispatch keys, without the places where they were registered."""
    lines = torch._C._dispatch_dump(name).splitlines()
    return "; ".join(line.partition(": registered at")[0] for line in lines if not line.startswith("debug:"))


def describe_module(name: str, path: str) -> Iterator[str]:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for label, value in sorted(vars(module).items()):
        if isinstance(value, str | int | float) and label not in ("__file__", "__package__"):
            yield f"{label} = {value!r}"
        elif callable(value):
            yield f"{label}: {value.__doc__!r}"  # pybind11 writes each overload's signature there


def observe(torch: Any, runtime: ctypes.CDLL, name: str, path: str) -> Iterator[str]:
    known = operators(torch)
    library = ctypes.CDLL(path, mode=os.RTLD_NOW)
    yield from (f"variable {line}" for line in runtime.kjit_take_variables().decode(errors="replace").splitlines())
    if hasattr(library, f"PyInit_{name}"):
        yield from (f"binding {text}" for text in describe_module(name, path))
    yield from (f"binding {describe_operator(torch, each)}" for each in sorted(operators(torch) - known))
    yield "loaded"
    for line in Path(f"{path}.stubs").read_text().splitlines():
        address, *sizes = (ctypes.c_size_t(int(number)) for number in line.split())
        array = (ctypes.c_size_t * len(sizes))(*sizes)
        outcome = runtime.kjit_try_stub(ctypes.c_void_p(library._handle), address, array, ctypes.c_size_t(len(sizes)))
        yield f"launch {outcome.decode(errors='replace')}"


def report(torch: Any, runtime: ctypes.CDLL, name: str, path: str) -> None:
    """Line by line, as the library may end the process."""
    with open(f"{path}.report", "w", buffering=1, encoding="utf-8", errors="replace") as file:
        try:
            for line in observe(torch, runtime, name, path):
                print(line, file=file)
        except Exception as error:
            print("error", *str(error).splitlines(), file=file)


def main(torch_root: str, runtime_path: str, name: str, *paths: str) -> None:
    runtime = ctypes.CDLL(runtime_path, mode=os.RTLD_GLOBAL)  # before PyTorch brings the real one
    runtime.kjit_try_stub.restype = runtime.kjit_take_variables.restype = ctypes.c_char_p
    sys.path.append(os.path.dirname(torch_root))
    torch = importlib.import_module("torch")
    runtime.kjit_take_variables()  # PyTorch's own
    for path in paths:
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            report(torch, runtime, name, path)
            os._exit(0)
    loader_flags.answer(Path(runtime_path).parent)
    os._exit(0)  # PyTorch's own exit takes a while


if __name__ == "__main__":
    main(*sys.argv[1:])
