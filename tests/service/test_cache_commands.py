"""kjit cache ..."""

import json
import shutil

import pytest

from service_support import blobs, build, build_value, refusal, report, run, source, write

pytestmark = pytest.mark.usefixtures("fresh_cache")


def names(*options):
    return [entry["name"] for entry in report("cache", "ls", *options)["entries"]]


def test_ls_filters_and_sorts(tmp_path):
    build(write(tmp_path / "b.cu", source(1, "// " + "padding " * 1000)))
    build(write(tmp_path / "it's 100%.cu", source(2)), target="sm_80")
    for _ in range(2):
        build(write(tmp_path / "c.cu", source(3)))
    build(tmp_path / "b.cu")
    build(tmp_path / "c.cu")
    assert names() == names("--sort", "hits") == ["c.cu", "b.cu", "it's 100%.cu"]
    assert names("--sort=created") == ["c.cu", "it's 100%.cu", "b.cu"]
    assert names("-s", "name") == ["b.cu", "c.cu", "it's 100%.cu"]
    assert names("--sort", "size", "-n", "1") == ["b.cu"]
    assert names("--target", "sm_80") == names("--name", "'s 100%") == ["it's 100%.cu"]
    assert names("--kind", "other") == []
    table = run("cache", "ls", "-n", "2").stdout.splitlines()
    assert [line.split()[-1] for line in table] == ["NAME", "c.cu", "b.cu", "more"]
    assert "can't sort by" in refusal("cache", "ls", "--sort", "colour")
    assert "whole number" in refusal("cache", "ls", "-n", "few")


def test_show(tmp_path):
    header = write(tmp_path / "common.h", "#define VALUE 1\n")
    text = source(preamble='#include "common.h"\n__device__ void f() { int unused; } // \x1b[2J')
    key = build(write(tmp_path / "k.cu", text), "-DA=1", "--use_fast_math").key
    shown = report("cache", "show", key[:8])
    assert (shown["key"], shown["target"], shown["source"]) == (key, "sm_90", text)
    assert (shown["flags"], shown["headers"]) == (["-DA=1", "--use_fast_math"], [str(header)])
    assert "unused" in shown["log"]
    registers = shown["kernels"][0]["resources"]["registers"]
    page = run("cache", "show", key).stdout
    assert f"get(unsigned int*): {registers} registers" in page
    assert str(header) in page
    assert "marked[0]++" in page
    assert "\x1b" not in page
    assert "no entry" in refusal("cache", "show", "../x")


def test_stats(tmp_path, fresh_cache):
    for value in (1, 1, 1, 2):
        build_value(tmp_path, value)
    statistics = report("cache", "stats", KJIT_CACHE_MAX="1.5G")
    (first,) = report("cache", "ls", "--name", "k1")["entries"]
    assert statistics.pop("seconds_saved") == pytest.approx(2 * first["seconds"])
    assert statistics == {
        "hits": 2,
        "misses": 2,
        "compiles": 2,
        "evictions": 0,
        "entries": 2,
        "hit_rate": 0.5,
        **{f"remote_{name}": 0 for name in ("hits", "misses", "rejections", "errors", "uploads")},
        "bytes": sum(blob.stat().st_size for blob in blobs(fresh_cache)),
        "max_bytes": 3 << 29,
        "cache_dir": str(fresh_cache),
    }
    assert "50.0%" in run("cache", "stats").stdout


def test_why(tmp_path):
    path = write(tmp_path / "k.cu", source(preamble="#include <common.h>"))
    header = write(tmp_path / "b/common.h", "#define VALUE 1\n")

    def why(*flags, **options):
        assert not build(path, "-Ia", "-Ib", *flags, cwd=tmp_path, **options).hit
        return report("cache", "why", "-n", "1")["misses"][0]["reasons"]

    (tmp_path / "a").mkdir()
    assert why() == ["nothing like it had been built"]
    header.write_text("#define VALUE 2\n")
    assert why() == ["b/common.h changed"]
    write(tmp_path / "a/common.h", "#define VALUE 3\n")
    assert why() == ["a/common.h appeared"]
    assert why("-DX") == ["flag -DX was added"]
    assert why("-DX", target="sm_80") == ["the target changed from sm_90 to sm_80"]
    path.write_text(path.read_text().replace("++", "--"))
    assert why() == ["the source changed, first at line 3"]
    assert "common.h changed" in run("cache", "why").stdout
    report("cache", "gc", "--max", "0")
    assert why() == ["its entry had been evicted"]


def test_rm(tmp_path):
    keys = [build_value(tmp_path, value).key for value in range(17)]
    shared_digit = next(key[0] for key in keys if sum(other[0] == key[0] for other in keys) > 1)
    assert "give more digits" in refusal("cache", "rm", shared_digit)
    assert '"key" is needed' in refusal("cache", "rm", "")
    assert report("cache", "rm", keys[0][:12])["removed"] == 1
    assert "no entry" in refusal("cache", "rm", keys[0])
    assert [build_value(tmp_path, value).hit for value in (0, 1)] == [False, True]


def test_the_least_recently_used_are_evicted(tmp_path, fresh_cache):
    for value in (1, 2, 3, 1):
        build_value(tmp_path, value)
    limit = report("cache", "stats")["bytes"] * 7 // 6
    build_value(tmp_path, 4, KJIT_CACHE_MAX=limit)
    assert sum(blob.stat().st_size for blob in blobs(fresh_cache)) <= limit
    assert names() == ["k4.cu", "k1.cu", "k3.cu"]
    assert report("cache", "stats")["evictions"] == 1


def test_a_limit_below_one_entry_keeps_the_latest(tmp_path):
    assert [build_value(tmp_path, value, KJIT_CACHE_MAX=1).value for value in (1, 2)] == [1, 2]
    assert names() == ["k2.cu"]


def test_gc(tmp_path):
    for value in (1, 2, 3):
        build_value(tmp_path, value)
    assert report("cache", "gc") == {"removed": 0, "bytes": 0}
    assert report("cache", "gc", "--max", report("cache", "stats")["bytes"] // 2)["removed"] == 2
    assert names() == ["k3.cu"]
    assert "must be a size" in refusal("cache", "gc", "--max", "half")


def test_clear_removes_what_is_kjit_s_and_nothing_else(tmp_path, fresh_cache):
    build_value(tmp_path, 1)
    others = [write(fresh_cache / "notes.txt", "mine"), write(blobs(fresh_cache)[0].with_name("mine"), "mine")]
    tuned = write(fresh_cache / "tuned/winner.json", "{}")
    assert report("cache", "clear")["removed"] == 1
    assert not tuned.exists()
    assert not blobs(fresh_cache)
    assert all(path.exists() for path in others)
    statistics = report("cache", "stats")
    assert [statistics[name] for name in ("entries", "bytes", "hits", "misses")] == [0] * 4


def test_verify(tmp_path, fresh_cache):
    for value in range(3):
        build_value(tmp_path, value)
    assert report("cache", "verify") == {"checked": 3, "damaged": []}
    blob = blobs(fresh_cache)[0]
    blob.write_bytes(b"?" + blob.read_bytes()[1:])
    result = run("cache", "verify", "--json")
    assert (result.returncode, json.loads(result.stdout)) == (1, {"checked": 3, "damaged": [blob.name[33:]]})
    assert report("cache", "verify") == {"checked": 2, "damaged": []}


def test_an_export_warms_another_cache_for_a_project_elsewhere(tmp_path):
    write(tmp_path / "a/value.h", "#define VALUE 5\n")
    build(write(tmp_path / "a/k.cu", source(preamble='#include "value.h"')))
    build_value(tmp_path, 1, target="cpu")
    assert report("cache", "export", "warm.kjit", cwd=tmp_path)["exported"] == 2
    shutil.move(tmp_path / "a", tmp_path / "b")
    other = {"KJIT_CACHE_DIR": tmp_path / "other"}
    try:
        assert report("cache", "import", tmp_path / "warm.kjit", **other)["imported"] == 2
        assert build(tmp_path / "b/k.cu", **other).outcome == (5, "hit")
        assert build_value(tmp_path, 1, target="cpu", **other).outcome == (1, "hit")
        again = report("cache", "import", tmp_path / "warm.kjit", **other)
        assert (again["imported"], again["already_held"]) == (0, 2)
    finally:
        run("daemon", "stop", **other)


def test_an_import_with_any_fault_adds_nothing(tmp_path):
    pack = tmp_path / "pack"
    for value in (1, 2):
        build_value(tmp_path, value)
    report("cache", "export", pack)
    report("cache", "clear")
    sound = pack.read_bytes()
    for contents, words in [
        (b"", "not an exported"),
        (sound[:8] + b"\2" + sound[9:], "format"),
        (sound[:-1], "cut short"),
        (sound + b"\0", "past its last"),
        (sound[:24] + b"../" + sound[27:], "damaged name"),
        (sound[:24] + b"0" * 32 + sound[56:], "damaged entry"),
        (sound[:-2000] + bytes([sound[-2000] ^ 1]) + sound[-1999:], "damaged entry"),
    ]:
        pack.write_bytes(contents)
        assert words in refusal("cache", "import", pack)
    assert report("cache", "stats")["entries"] == 0
    assert "No such file" in refusal("cache", "import", tmp_path / "missing")
    assert "not a regular file" in refusal("cache", "export", tmp_path)
