"""Has PyTorch's loader write the ninja file of an extension, for daemon/extension/check/loader_flags.c."""

import importlib
import inspect
import json
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any


def planned_flags(folder: Path) -> dict[str, list[str]]:
    question = json.loads((folder / "question.json").read_text(encoding="utf-8"))
    for name in ("extra_cflags", "extra_cuda_cflags"):
        question[name] = list(map(shlex.quote, question[name]))
    given: dict[str, Any] = defaultdict(list, question, path=str(folder / "build.ninja"), is_standalone=False)
    given["sources"] = ["any.cpp"]
    loader: Any = importlib.import_module("torch.utils.cpp_extension")
    # These need a GPU or a toolkit of the loader's own, and give no macro.
    loader.include_paths = loader._get_cuda_arch_flags = loader._get_rocm_arch_flags = lambda *_, **__: []
    loader._join_cuda_home = loader._join_rocm_home = lambda *_: ""
    planner = loader._write_ninja_file_to_build_library
    parameters = inspect.signature(planner).parameters.values()
    planner(**{each.name: given[each.name] for each in parameters if each.default is each.empty})
    values: dict[str, str] = defaultdict(str)
    values.update(line.partition(" = ")[::2] for line in Path(given["path"]).read_text().splitlines())
    return {
        "cpp": shlex.split(f"{values['cflags']} {values['post_cflags']}"),
        "cuda": shlex.split(f"{values['cuda_cflags']} {values['cuda_post_cflags']}"),
    }


def answer(folder: Path) -> None:
    found: dict[str, Any]
    try:
        found = planned_flags(folder)
    except Exception as error:  # the loader's planner is private, and may have changed
        found = {"error": repr(error)}
    (folder / "answer.json").write_text(json.dumps(found))
