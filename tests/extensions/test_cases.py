"""tests/cases: each must take the lean route throughout."""

import importlib.util

import pytest
import torch

import kjit.cpp_extension
from extension_support import routes
from support import CASES

NAMES = ["cpu_op", "int_add", "add2", "trilinear", "inline"]


def steps(name):
    spec = importlib.util.spec_from_file_location("cases", CASES / "run.py")
    cases = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(cases)
    return cases.CASES[name](kjit.cpp_extension)


@pytest.mark.parametrize("name", NAMES)
def test_builds_and_imports(name, monkeypatch):
    """A case makes its inputs before it loads, so here they stay on the CPU."""
    for factory in ("rand", "randint"):
        real = getattr(torch, factory)
        monkeypatch.setattr(torch, factory, lambda *sizes, real=real, device=None, **more: real(*sizes, **more))
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    case = steps(name)
    next(case), next(case)
    assert set(routes()) == {"lean"}


@pytest.mark.parametrize("name", [NAMES[0], *(pytest.param(name, marks=pytest.mark.gpu) for name in NAMES[1:])])
def test_gives_the_right_result(name):
    assert len(list(steps(name))) == 3  # the case checks it before its last step
    assert set(routes()) == {"lean"}
