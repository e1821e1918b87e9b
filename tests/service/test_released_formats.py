"""What earlier versions stored opens whole.

released/ holds the files as the first release (commit 0c30f9b) wrote them, and released/6e578f3/ those of that commit,
less the index's note of where PyTorch was. Never make them again.
"""

# ruff: noqa: F811
import os
import shutil
import socket
from pathlib import Path

import pytest

from fleet_support import fleet, on, servers  # noqa: F401
from service_support import Wire, blobs, report

RELEASED = Path(__file__).parent / "released"
CUBIN, TUNED = "4a893f5ad41a6576c37c9f1fef0dbf73", "7df1a5fc285cdc676eaf1744102a3a8c"
EXTENSION = "350467a40482fee95e2739505eb76adc"
ENTRIES = {
    CUBIN: ("kernel", "scale.cu", "sm_90", 5055),
    TUNED: ("kernel", "kernel.cu", "cpu", 17302),
    EXTENSION: ("extension", "answer", "", 15517),
    "3702ada82fdc8b24c1b5406a93e22ee5": ("link", "answer", "", 15273),
    "3f1a9af65dd9569d0019852e90896eac": ("object", "answer.cpp", "", 1775),
}
LATER = RELEASED / "6e578f3"
LATER_ENTRIES = {
    "63b4dec02917f9fced8028cce3094d1c": ("kernel", "scale.cu", "sm_90", 5090),
    "c65200d5501be9fd049ad8cf2f0d4349": ("extension", "answer", "", 7780),
    "2e5f7d960fceb24fcc5756bed67f93ea": ("link", "answer", "", 7607),
    "233896aca8cd9a519686c6cad25b6d87": ("helper", "empty.so", "", 9237),
    "cfc047eff37a9f83d729a921ebd1093c": ("object", "answer.cpp", "", 1529),
    "41f70b11ff6265e6994513585ce2eaaf": ("toolchain", "PyTorch's flags", "", 586),
}


def copy_of_release(cache, with_index, release=RELEASED):
    cache.mkdir(mode=0o700)
    for name in ("blobs", "tuned"):
        if (release / name).exists():
            shutil.copytree(release / name, cache / name)
    if with_index:
        (cache / "index").mkdir()
        shutil.copy(release / "index.sqlite", cache / f"index/{socket.gethostname()}-{os.geteuid()}-1.sqlite")
    for path in cache.rglob("*"):  # whatever the umask of the checkout
        path.chmod(0o700 if path.is_dir() else 0o600)


def contents(cache):
    return {blob.name: blob.read_bytes() for blob in blobs(cache)}


@pytest.mark.parametrize("given", ["the folder", "the folder without its index", "the export"])
@pytest.mark.parametrize(
    ("release", "entries"), [(RELEASED, ENTRIES), (LATER, LATER_ENTRIES)], ids=["0c30f9b", "6e578f3"]
)
def test_entries_list_show_verify_and_export(release, entries, given, fresh_cache, tmp_path):
    if given == "the export":
        assert report("cache", "import", release / "export.kjit")["imported"] == len(entries)
    else:
        copy_of_release(fresh_cache, with_index=given == "the folder", release=release)
    listed = report("cache", "ls")["entries"]
    assert {each["key"]: (each["kind"], each["name"], each["target"], each["bytes"]) for each in listed} == entries

    keys = {name if kind == "kernel" else kind: key for key, (kind, name, *_) in entries.items()}
    kernel, extension = report("cache", "show", keys["scale.cu"]), report("cache", "show", keys["extension"])
    assert [(each["name"], each["parameters"][0]["type"]) for each in kernel["kernels"]] == [("scale", "float*")]
    assert "x[threadIdx.x] *= FACTOR;" in kernel["source"] and kernel["headers"][0].endswith("scale.h")
    assert extension["source"] == 'extern "C" int answer() { return 42; }\n'

    verdict = report("cache", "verify")
    assert (verdict["checked"], verdict["damaged"]) == (len(entries), [])
    assert contents(fresh_cache) == contents(release)

    assert report("cache", "export", tmp_path / "again.kjit")["exported"] == len(entries)
    report("cache", "clear")
    report("cache", "import", tmp_path / "again.kjit")
    assert contents(fresh_cache) == contents(release)


def test_the_index_keeps_its_counts(fresh_cache):
    """Only the index holds these, so it was read and not rebuilt."""
    copy_of_release(fresh_cache, with_index=True)
    statistics = report("cache", "stats")
    assert (statistics["hits"], statistics["misses"], statistics["compiles"]) == (4, 3, 4)
    assert report("cache", "show", TUNED)["hits"] == 3


def test_the_later_index_keeps_its_counts(fresh_cache):
    copy_of_release(fresh_cache, with_index=True, release=LATER)
    statistics = report("cache", "stats")
    assert (statistics["hits"], statistics["misses"], statistics["compiles"]) == (1, 2, 4)


@pytest.mark.unsanitized
def test_a_tuning_result_is_read(fresh_cache):
    from kjit._tune.winners import winners_in

    copy_of_release(fresh_cache, with_index=True)
    report("cache", "gc")
    (record,) = (fresh_cache / "tuned").iterdir()
    with Wire() as wire:
        reply = wire.ask("tuning_find", question="any", local=True, file=record.stem)
    assert winners_in(reply["file_record"]) == [("SCALE=2", 2.6843309861235442e-06, TUNED)]


@on("redis")
def test_a_store_s_objects_are_read(fleet):
    """store/ is what commit 6e578f3 uploaded. It is a tuning result, as other entries' names change with kjit."""
    for file in (RELEASED / "store").glob("*.*"):
        fleet.store.put(file.name, file.read_bytes())
    reader = fleet.reader(KJIT_REMOTE_TRUSTED_KEYS=(RELEASED / "store/public-key").read_text())
    with Wire(reader.report("daemon", "start")["socket"]) as wire:
        assert wire.ask("tuning_find", question="which?", env=reader.variables)["record"] == "this one"
    assert reader.counts() == {"hits": 1}
