"""What the first release (commit 0c30f9b) stored opens whole.

released/ holds the files as that release wrote them: never make them again.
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


def copy_of_release(cache, with_index):
    cache.mkdir(mode=0o700)
    for name in ("blobs", "tuned"):
        shutil.copytree(RELEASED / name, cache / name)
    if with_index:
        (cache / "index").mkdir()
        shutil.copy(RELEASED / "index.sqlite", cache / f"index/{socket.gethostname()}-{os.geteuid()}-1.sqlite")
    for path in cache.rglob("*"):  # whatever the umask of the checkout
        path.chmod(0o700 if path.is_dir() else 0o600)


def contents(cache):
    return {blob.name: blob.read_bytes() for blob in blobs(cache)}


@pytest.mark.parametrize("given", ["the folder", "the folder without its index", "the export"])
def test_entries_list_show_verify_and_export(given, fresh_cache, tmp_path):
    if given == "the export":
        assert report("cache", "import", RELEASED / "export.kjit")["imported"] == len(ENTRIES)
    else:
        copy_of_release(fresh_cache, with_index=given == "the folder")
    listed = report("cache", "ls")["entries"]
    assert {each["key"]: (each["kind"], each["name"], each["target"], each["bytes"]) for each in listed} == ENTRIES

    kernel, extension = report("cache", "show", CUBIN), report("cache", "show", EXTENSION)
    assert [(each["name"], each["parameters"][0]["type"]) for each in kernel["kernels"]] == [("scale", "float*")]
    assert "x[threadIdx.x] *= FACTOR;" in kernel["source"] and kernel["headers"][0].endswith("scale.h")
    assert extension["source"] == 'extern "C" int answer() { return 42; }\n'

    verdict = report("cache", "verify")
    assert (verdict["checked"], verdict["damaged"]) == (len(ENTRIES), [])
    assert contents(fresh_cache) == contents(RELEASED)

    assert report("cache", "export", tmp_path / "again.kjit")["exported"] == len(ENTRIES)
    report("cache", "clear")
    report("cache", "import", tmp_path / "again.kjit")
    assert contents(fresh_cache) == contents(RELEASED)


def test_the_index_keeps_its_counts(fresh_cache):
    """Only the index holds these, so it was read and not rebuilt."""
    copy_of_release(fresh_cache, with_index=True)
    statistics = report("cache", "stats")
    assert (statistics["hits"], statistics["misses"], statistics["compiles"]) == (4, 3, 4)
    assert report("cache", "show", TUNED)["hits"] == 3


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
