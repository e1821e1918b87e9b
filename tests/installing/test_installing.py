"""Each way to install kjit gives one that does its main job, away from the checkout. pip fetches setuptools."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from stores import NotInstalled, Redis
from support import BUILD, ROOT, stop_daemon

QUICK_BUILD = {"CFLAGS": "-O0"}
LOAD_EXTENSION = """
import sys, torch
from kjit.cpp_extension import last_build, load_inline
source = "at::Tensor twice(at::Tensor x) { return x * 2; }"
module = load_inline(sys.argv[1], source, functions=["twice"], build_directory=".")
print(module.twice(torch.tensor(21)).item(), last_build().files[0].route, last_build().cache_hit)
"""
KEY_FOR_CUDA = "import kjit, pathlib, sys; print(kjit.compile(pathlib.Path(sys.argv[1]), target='sm_90').key)"


def output_of(*command, cwd, **variables):
    """Runs with nothing of the checkout in sight."""
    path = os.pathsep.join(folder for folder in os.environ["PATH"].split(os.pathsep) if folder != str(BUILD / "bin"))
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MAKEFLAGS")}
    done = subprocess.run(
        command, cwd=cwd, env={**inherited, "PATH": path, **variables}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def assert_serves_c(prefix, folder):
    flags = output_of("pkg-config", "--cflags", "--libs", "kjit", cwd=folder, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    output_of("cc", ROOT / "examples/vector_add.c", "-o", "example", *shlex.split(flags), cwd=folder)
    assert output_of("./example", cwd=folder, KJIT_TARGET="cpu").startswith("1000 of 1000 sums are right")


def daemon_of(command, folder):
    return Path("/proc", str(json.loads(output_of(command, "daemon", "status", "--json", cwd=folder))["pid"]))


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    settings = [f"DIST={folder}", f"PYTHON={sys.executable}", f"BUILD={folder}/build"]
    output_of("make", "--assume-old=setup", "wheel", *settings, cwd=ROOT, **QUICK_BUILD)
    return folder


@pytest.fixture(params=["wheel", "source package", pytest.param("git", marks=pytest.mark.slow)])
def package(request):
    if request.param != "git":
        return next(request.getfixturevalue("dist").glob("*manylinux*.whl" if request.param == "wheel" else "*.tar.gz"))
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+file://{ROOT}"


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts}


def test_pip_install(package, tmp_path, shared_cache, prepared):
    """The session's cache spares each installation the precompiling of PyTorch's headers."""
    stop_daemon(shared_cache)
    home = tmp_path / "a venv"
    venv.create(home, symlinks=True)
    python, command = home / "bin/python", home / "bin/kjit"
    output_of(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-cache-dir",
        package,
        cwd=tmp_path,
        **QUICK_BUILD,
    )
    (site,) = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))  # NumPy and PyTorch
    try:
        assert "a cache hit" in output_of(python, shutil.copy(ROOT / "examples/demo.py", tmp_path), cwd=tmp_path)
        assert output_of(python, "-c", LOAD_EXTENSION, tmp_path.name, cwd=tmp_path) == "42 lean False\n"
        assert files_in(site / "kjit/share/kjit/include") == files_in(ROOT / "kernels/include")
        assert str(python) in output_of(command, "doctor", cwd=tmp_path)
        kernel = shutil.copy(ROOT / "kernels/vector_add.cu", tmp_path)
        key = output_of(python, "-c", KEY_FOR_CUDA, kernel, cwd=tmp_path).strip()
        assert key in output_of(command, "compile", kernel, "--target", "sm_90", cwd=tmp_path)  # so the same NVRTC
        daemon = daemon_of(command, tmp_path)
        assert (daemon / "exe").resolve().is_relative_to(site)
        if str(package).endswith(".whl"):
            for name in ("libuv", "libsqlite3", "libjansson", "libxxhash"):
                assert f"{site}/kjit.libs/{name}" in (daemon / "maps").read_text()
        assert_serves_c(site / "kjit", tmp_path)
    finally:
        output_of(command, "daemon", "stop", cwd=tmp_path)


def test_the_wheel_alone_shares_a_kernel_over_tls(dist, tmp_path):
    with zipfile.ZipFile(next(dist.glob("*manylinux*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    for program in (site / "kjit/bin").iterdir():
        program.chmod(0o755)
    (tmp_path / "k.cu").write_text("__global__ void k() {}")

    def kjit(host, *arguments, **variables):
        own = {"KJIT_CACHE_DIR": str(tmp_path / host), "KJIT_PACKAGE_DIRS": sysconfig.get_path("purelib")}
        return output_of(site / "kjit/bin/kjit", *arguments, cwd=tmp_path, **own, **variables)

    try:
        with Redis(tmp_path) as store:
            keys = {"KJIT_REMOTE_TRUSTED_KEYS": kjit("a", "cache", "keygen", "key"), "KJIT_REMOTE_SIGNING_KEY": "key"}
            fleet = {**store.secure_variables(), **keys, "KJIT_REMOTE_TIMEOUT": "30"}
            for host, is_hit in (("a", False), ("b", True)):
                reply = json.loads(kjit(host, "compile", "k.cu", "--target", "sm_90", "--json", **fleet))
                assert reply["cache_hit"] is is_hit
                kjit(host, "cache", "push", **fleet)
        mapped = Path("/proc", str(json.loads(kjit("b", "daemon", "status", "--json"))["pid"]), "maps").read_text()
        for name in ("libcurl", "libssl", "libhiredis", "libsodium", "libzstd"):
            assert f"{site}/kjit.libs/{name}" in mapped
    except NotInstalled as missing:
        pytest.skip(str(missing))
    finally:
        for host in "ab":
            kjit(host, "daemon", "stop")


def test_make_install(tmp_path, fresh_cache):
    stage = tmp_path / "a stage"
    settings = [f"BUILD={BUILD.relative_to(ROOT)}", f"DESTDIR={stage}", "PREFIX=/opt/kjit", "PYTHON_INCLUDE="]
    output_of("make", "install", *settings, cwd=ROOT)
    prefix = shutil.copytree(stage / "opt/kjit", tmp_path / "moved", symlinks=True)
    output_of("make", "uninstall", *settings, cwd=ROOT)
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []
    assert (prefix / "share/man/man1/kjit.1").read_text().startswith(".TH KJIT 1")
    assert "complete " in (prefix / "share/bash-completion/completions/kjit").read_text()
    try:
        assert_serves_c(prefix, tmp_path)
        assert (daemon_of(prefix / "bin/kjit", tmp_path) / "exe").resolve() == prefix / "bin/kjitd"
    finally:
        output_of(prefix / "bin/kjit", "daemon", "stop", cwd=tmp_path)
