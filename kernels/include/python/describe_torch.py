"""Prints, as a last line of JSON, what PyTorch's loader gives its compilers. The daemon runs it once for a PyTorch.

Arguments: the folder of the torch package, then the client's sys.path.

The loader is made to plan a build of nothing, and the flags that it would write for ninja are taken from it.
"""

import contextlib
import importlib
import importlib.util
import inspect
import json
import os
import re
import shlex
import sys
import sysconfig
from collections import defaultdict
from types import ModuleType
from typing import Any

NAME = "described"
KJITS_OWN = {"-fPIC", f"-DTORCH_EXTENSION_NAME={NAME}", "-DTORCH_API_INCLUDE_EXTENSION_H"}


def import_loader(root: str, search_path: list[str]) -> Any:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.pop("CC", None)
    sys.path[:0] = search_path
    found = importlib.util.find_spec("torch")
    if not (found and found.origin and os.path.samefile(os.path.dirname(found.origin), root)):
        sys.path.insert(0, os.path.dirname(root))
    if not importlib.util.find_spec("setuptools"):  # the loader imports it, for a class that is not used here
        for name in ("setuptools", "setuptools.command", "setuptools.command.build_ext"):
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name])["build_ext"] = object
    return importlib.import_module("torch.utils.cpp_extension")


def planned_flags(loader: Any, which: str, with_cuda: bool) -> list[str]:
    plan: dict[str, Any] = {}
    loader._write_ninja_file = plan.update
    planner = loader._write_ninja_file_to_build_library
    given: dict[str, Any] = defaultdict(list, path="", name=NAME, with_cuda=with_cuda, is_standalone=False)
    parameters = inspect.signature(planner).parameters.values()
    planner(**{each.name: given[each.name] for each in parameters if each.default is each.empty})
    return shlex.split(" ".join(plan[which]))


def host_facts(loader: Any) -> dict[str, Any]:
    """Folders are relative to the package, so that the answer holds for a copy of the installation too."""
    package = os.path.dirname(os.path.dirname(loader.__file__))
    python_headers = sysconfig.get_path("include", scheme="posix_prefix")
    folders, standards, others = [], [], []
    flags = iter(planned_flags(loader, "cflags", with_cuda=False))
    for flag in flags:
        if flag == "-isystem":
            folders.append(next(flags))
        elif flag.startswith("-std="):
            standards.append(flag)
        elif flag not in KJITS_OWN:
            others.append(flag)
    return {
        "include_dirs": [os.path.relpath(path, package) for path in folders if path != python_headers],
        "standard": standards[-1],
        "abi_flags": others,
    }


def families(loader: Any) -> list[str]:
    """The loader keeps its table of names private, so each capitalised word that its source quotes is tried as one."""
    found = []
    for name in sorted(set(re.findall(r"""["']([A-Z][a-z]+(?:\+\w+)?)["']""", inspect.getsource(loader)))):
        os.environ["TORCH_CUDA_ARCH_LIST"] = name
        with contextlib.suppress(ValueError):
            codes = re.findall(r"code=(sm|compute)_(\d+)(\d\w?)", " ".join(loader._get_cuda_arch_flags()))
            versions = [f"{major}.{minor}{'+PTX' * (kind == 'compute')}" for kind, major, minor in codes]
            found.append(f"{name}={';'.join(versions)}")
    return found


def device_facts(loader: Any, host: dict[str, Any]) -> dict[str, Any]:
    """Programs edit COMMON_NVCC_FLAGS, so it is given apart from whatever else nvcc gets."""
    if loader.torch.version.hip:
        return {}
    named = families(loader)
    common, loader.COMMON_NVCC_FLAGS = loader.COMMON_NVCC_FLAGS, []
    loader.include_paths = loader._get_cuda_arch_flags = lambda *arguments, **options: []
    line = shlex.join(planned_flags(loader, "cuda_cflags", with_cuda=True)).replace("--compiler-options -fPIC", "")
    known = {*KJITS_OWN, *host["abi_flags"], host["standard"], "-isystem"}
    known.add(sysconfig.get_path("include", scheme="posix_prefix"))
    return {
        "families": named,
        "common_nvcc_flags": shlex.split(" ".join(common)),
        "other_nvcc_flags": [flag for flag in shlex.split(line) if flag not in known],
    }


def main(root: str, *search_path: str) -> None:
    loader = import_loader(root, list(search_path))
    host = host_facts(loader)
    facts = {"cuda": loader.torch.version.cuda, **host, **device_facts(loader, host)}
    sys.stderr.flush()
    print(f"\n{json.dumps(facts)}", end="", flush=True)
    os._exit(0)  # unloading PyTorch takes a while, and may print


if __name__ == "__main__":
    main(*sys.argv[1:])
