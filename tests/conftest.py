"""Every test talks to a daemon with a cache folder of its own, and uses the build that KJIT_BUILD names.

TEST_CACHE names a folder in which PyTorch's precompiled headers and their like are kept from one run to the next.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from prepared import Pool
from support import BUILD, HAS_GPU, ROOT, stop_daemon

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [f"{BUILD}/python", f"{ROOT}/tests", os.getenv("PYTHONPATH")]))
os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"
for name in [name for name in os.environ if name.startswith("KJIT_") and name != "KJIT_BUILD"]:
    del os.environ[name]
os.environ["KJIT_IDLE_SECONDS"] = "300"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "unsanitized: left out of the run under ASan and UBSan")
    config.addinivalue_line("markers", "slow: left to `make test-slow`")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("this machine has no NVIDIA GPU")


@pytest.fixture(scope="session")
def pool_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    this_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("TEST_CACHE") or this_run / "pool").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def shared_cache(pool_folder):
    """The cache of this worker's tests that don't care what is in it."""
    folder = Path(tempfile.mkdtemp(prefix="cache-", dir=pool_folder))
    os.environ["KJIT_CACHE_DIR"] = str(folder)
    yield folder
    stop_daemon(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def pool(pool_folder, shared_cache):
    pool = Pool(pool_folder, shared_cache)
    pool.warm()
    return pool


@pytest.fixture
def prepared(pool):
    """For a test that builds extensions: the cache has what all builds need, and shares what this test adds to that."""
    pool.take()
    yield
    pool.give()


@pytest.fixture
def fresh_cache(tmp_path_factory, monkeypatch):
    """An empty cache, with no daemon yet."""
    folder = tmp_path_factory.mktemp("fresh") / "cache"
    monkeypatch.setenv("KJIT_CACHE_DIR", str(folder))
    yield folder
    stop_daemon(folder)


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("runtime") / "recording.so"
    source = ROOT / "tests/recording_cudart.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    """Each backend that can launch."""
    return request.param
