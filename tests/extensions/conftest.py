"""Builds go to a folder of their own, for the GPU that is here or else for sm_90."""

import pytest

from support import HAS_GPU


@pytest.fixture(scope="module", autouse=True)
def extension_settings(tmp_path_factory, pool):
    pool.take()  # before the builds of a module's own fixtures
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("extensions")))
        patch.setenv("TORCH_CUDA_ARCH_LIST", "" if HAS_GPU else "9.0")
        yield


@pytest.fixture(autouse=True)
def share_prepared(prepared):
    pass
