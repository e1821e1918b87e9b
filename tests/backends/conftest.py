import numpy as np
import pytest

import kjit
from toolchains import ROCM


@pytest.fixture(autouse=True)
def rocm(monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    monkeypatch.delenv("PYTORCH_ROCM_ARCH", raising=False)


@pytest.fixture(scope="module")
def runners():
    """Kept for one file only: a runner ends with its daemon, which the tests of other files may stop."""
    opened = {}
    yield opened
    for runner in opened.values():
        runner.close()


@pytest.fixture
def launch(target, runners):
    """Runs a source's kernel on copies of the NumPy arguments, and writes the copies back."""
    if target not in runners:
        runners[target] = kjit.Runner(target)
    runner = runners[target]

    def run(source, grid, block, *arguments, kernel="k", shared=0, flags=()):
        module = runner.load(source, kernels=[kernel] if "<" in kernel else None, flags=flags)
        given = [runner.upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
        try:
            module[kernel][grid, block, shared](*given)
            runner.synchronize()
        except kjit.LaunchError:
            runners.pop(target).close()
            raise
        for value, buffer in zip(arguments, given, strict=True):
            if isinstance(value, np.ndarray):
                value[...] = buffer.read()

    return run


@pytest.fixture
def random():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape, dtype=np.float32)
