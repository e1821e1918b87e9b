"""kjit.tune. A candidate's MODE makes it right, slow, wrong, crash, hang or not compile."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import kjit
from client_support import run_python
from kjit._tune import winners

SOURCE = """
enum Mode { FAST, SLOW, WRONG, IDLE, CRASH, HANG, VANDAL };
__device__ volatile int busy;
__global__ void twice(const float *x, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (MODE == SLOW && i == 0) for (busy = 0; busy < 200000;) busy = busy + 1;
    while (MODE == HANG) busy = 0;
    if (MODE == CRASH) ((volatile float *)out)[(1LL << 44) + i] = 1;
    if (i < n && MODE != IDLE) out[i] = 2 * x[i] + (MODE == WRONG);
    if (i < n && MODE == VANDAL) const_cast<float *>(x)[i] = -1;
}
"""
N = 256


def tune(modes, target="cpu", n=N, source=SOURCE, **options):
    x, out = np.arange(n, dtype="float32"), np.zeros(n, "float32")
    return kjit.tune(source, "twice", {"MODE": modes}, (x, out, n), grid=n // 64, block=64, target=target, **options)


def problems(tuned):
    return {trial.config["MODE"]: trial.problem for trial in tuned.trials}


def test_the_fastest_right_candidate_wins(target, capsys):
    x = torch.arange(N, dtype=torch.float32, device=target)
    out = 2 * x  # already right, which must not let IDLE pass
    modes = ["CRASH", "WRONG", "IDLE", "TYPO", "SLOW", "VANDAL", "FAST"]
    options = {"grid": 4, "block": 64, "target": target, "progress": True}
    tuned = kjit.tune(SOURCE, "twice", {"MODE": modes}, (x, out, N), expected={"out": 2 * x}, **options)
    found = problems(tuned)
    assert tuned.config["MODE"] in ("FAST", "VANDAL") and found["SLOW"] is found["FAST"] is None
    assert "illegal" in found["CRASH"] and "TYPO" in found["TYPO"]
    assert found["WRONG"].startswith("wrong result: 256 of 256") and found["IDLE"].startswith("wrong result")
    assert x.tolist() == list(range(N)) and "dropped: wrong result" in repr(tuned)
    assert "7/7" in capsys.readouterr().err


def test_with_nothing_expected_candidates_must_agree():
    for _ in range(2):  # so nothing was stored
        with pytest.raises(kjit.Error, match=r"disagree.*\n  MODE=WRONG, MODE=2: one.*\n  MODE=FAST: 256 of 256"):
            tune(["FAST", "WRONG", "2"])
    assert problems(tune(["SLOW", "FAST"])) == {"SLOW": None, "FAST": None}


def test_every_number_is_in_the_default_key():
    source = "struct Pair { float a, b; }; __global__ void k(float *x, float by, Pair pair) { *x = by + pair.b; }"
    calls = [(1.0, 2.0), (np.float32(1), 2.0), (1.5, 2.0), (1.0, 2.5)]
    problems = [(np.zeros(1, "float32"), by, {"a": 0, "b": b}) for by, b in calls]
    hits = [kjit.tune(source, "k", {"block": [1]}, args, grid=1, target="cpu").cache_hit for args in problems]
    assert hits == [False, True, False, False]


def test_views_of_one_array_stay_one_or_are_refused():
    source, x = "__global__ void k(float *a, const float *b) { *a = 5, a[1] = *b; }", np.zeros(3, "float32")
    options = {"grid": 1, "target": "cpu", "expected": {"a": np.float32([5, 5, 0])}}
    assert kjit.tune(source, "k", {"block": [1]}, (x, x[:]), **options).config == {"block": 1}
    with pytest.raises(TypeError, match="a and b overlap"):
        kjit.tune(source, "k", {"block": [1]}, (x, x[1:]), **options)


def test_a_candidate_that_hangs_is_dropped(target):
    tuned = tune(["HANG", "FAST"], target, timeout=1.5)
    assert problems(tuned) == {"HANG": "it ran for more than 1.5 s", "FAST": None}


def test_template_arguments_and_block_sizes(target):
    source = """template <int EACH, bool BACKWARDS> __global__ void bump(int *x, int n) {
        for (int k = 0; k < EACH; k++) {
            int i = (blockIdx.x * blockDim.x + threadIdx.x) * EACH + k;
            x[BACKWARDS ? n - 1 - i : i] += 1;
        }
    }"""
    x = torch.zeros(N, dtype=torch.int32, device=target)
    tuned = kjit.tune(
        source,
        "bump<{EACH}, {BACKWARDS}>",
        {"EACH": [1, 4], "BACKWARDS": [True], "block": range(32, 129, 32)},
        (x, N),
        grid=lambda config: N // (config["EACH"] * config["block"]),
        where=lambda config: N % (config["EACH"] * config["block"]) == 0,
        expected={0: x + 1},
        target=target,
    )
    assert len(tuned.trials) == 5 and not any(trial.problem for trial in tuned.trials)
    tuned(x, N)
    assert x.tolist() == [1] * N and tuned.kernel.name == f"bump<{tuned.config['EACH']}, true>"


def test_the_winner_is_stored_by_problem_and_source(tmp_path, fresh_cache):
    (header := tmp_path / "mode.h").write_text("enum { A = FAST, B = SLOW };")
    (source := tmp_path / "twice.cu").write_text(SOURCE.replace("__global__", '#include "mode.h"\n__global__'))
    first = tune(["A", "B"], source=source)
    assert (first.config, first.cache_hit) == ({"MODE": "A"}, False)
    program = """
        import pathlib, sys, kjit, numpy
        x = numpy.ones(256, "float32")
        source, space = pathlib.Path(sys.argv[1]), {"MODE": ["A", "B"]}
        tuned = kjit.tune(source, "twice", space, (x, x + 1, 256), grid=4, block=64, target="cpu")
        print(tuned.config, tuned.cache_hit)
    """
    assert run_python(program, str(source)) == "{'MODE': 'A'} True\n"
    assert not tune(["A", "B"], source=source, refresh=True).cache_hit
    assert not tune(["A", "B"], source=source, n=2 * N).cache_hit
    assert [tune(["A", "B"], source=source, n=n, key="any").cache_hit for n in (N, 2 * N)] == [False, True]

    header.write_text("enum { A = SLOW, B = FAST };")
    assert tune(["A", "B"], source=source).config == {"MODE": "B"}
    header.write_text("enum { A = FAST, B = SLOW };")
    again = tune(["A", "B"], source=source)
    assert (again.config, again.cache_hit) == ({"MODE": "A"}, True)


@pytest.fixture
def asked(monkeypatch):
    """The members of each request for this host's winners."""
    requests, ask = [], winners.ask_daemon

    def watched(operation, **members):
        requests.extend([members] if operation == "tuning_find" else [])
        return ask(operation, **members)

    monkeypatch.setattr(winners, "ask_daemon", watched)
    return requests


@pytest.mark.parametrize("damage", ["x", "[]", '{"earlier": 2}', '{"config": "MODE=FAST", "seconds": "x"}'])
def test_a_damaged_record_costs_a_search(damage, asked):
    tune(["FAST"])
    winners.ask_daemon("tuning_share", question=asked[0]["question"], name="twice", record=damage, local=True)
    assert [tune(["FAST"]).cache_hit for _ in range(2)] == [False, True]


def test_a_winner_s_file_is_moved_into_an_entry(asked):
    first = tune(["FAST"], key="moved")
    winners.ask_daemon("tuning_share", question=asked[0]["question"], name="twice", record="{}", local=True)
    device = winners.ask_daemon("device", target="cpu")
    question = ["cpu", device["name"], SOURCE, "twice", [], [], ["MODE=FAST"], [True, None, None], "moved"]
    name = hashlib.sha256(json.dumps([1, question]).encode()).hexdigest()[:32]
    (file := Path(os.environ["KJIT_CACHE_DIR"], f"tuned/{name}.json")).parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"format": 1, "config": "MODE=FAST", "seconds": 42, "module": first.kernel._handle.key}))
    for _ in range(2):
        again = tune(["FAST"], key="moved")
        assert (again.cache_hit, again.seconds, file.exists()) == (True, 42, False)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tune(["TYPO"]), kjit.CompileError, "no candidate compiles; with MODE=TYPO"),
        (lambda: tune(["CRASH"]), kjit.Error, "no candidate of twice works; with MODE=CRASH: .*illegal"),
        (lambda: tune([]), ValueError, "MODE in the space needs a list"),
        (lambda: tune("FAST"), ValueError, "MODE in the space needs a list"),
        (lambda: tune(range(100_001)), ValueError, "past the limit"),
        (lambda: tune(["FAST"], where=lambda config: False), ValueError, "leaves no candidate"),
        (lambda: tune(["FAST"], expected={"x": 0}), ValueError, r"outputs \(out\)"),
        (lambda: kjit.tune(SOURCE, "twice<{T}>", {}, ()), ValueError, "not in the space"),
        (lambda: kjit.tune(SOURCE, "twice", {}, (), block=1), TypeError, "needs grid="),
        (lambda: kjit.tune(SOURCE, "twice", {"MODE": [0]}, (), grid=1, block=1, target="cpu"), TypeError, "3 arg"),
        (lambda: kjit.tune(SOURCE, "thrice", {"MODE": [0]}, (), grid=1, block=1, target="cpu"), KeyError, "thrice"),
    ],
)
def test_bad_searches(call, error, words):
    with pytest.raises(error, match=words):
        call()
