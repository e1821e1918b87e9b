"""kjit as an evaluation harness uses it: mistakes, throughput beside PyTorch's, the queue and the daemon's memory.

It needs no GPU. PyTorch takes minutes over a candidate, so its throughput is that of one candidate to each core.
HARNESS_PARTS picks some of "mistakes queue throughput pytorch". kjit is strict unless KJIT_STRICT=0.
"""

import importlib
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import torch  # noqa: F401  (once, before the workers fork)

from candidates import MISTAKES, candidate
from report import duration, empty_caches, row, start_table, surviving, timed
from support import BUILD, HAS_GPU

OURS, THEIRS = "kjit.cpp_extension", "torch.utils.cpp_extension"
CORES = len(os.sched_getaffinity(0))
PARTS = os.environ.get("HARNESS_PARTS", "mistakes queue throughput pytorch").split()
numbers = itertools.count(1)


def kjit(*words):
    variables = {**os.environ, "KJIT_PYTHON": sys.executable}
    return json.loads(subprocess.check_output([BUILD / "bin/kjit", *words, "--json"], env=variables))


def attempt(loader, number, mistake=None):
    """Seconds to the verdict, which must be the right one. Some mistakes show only at the import."""
    load_inline = importlib.import_module(loader).load_inline
    start = time.perf_counter()
    try:
        load_inline(**candidate(number, mistake))
    except (RuntimeError, ImportError):
        if not mistake:
            raise
    else:
        is_forgiven = loader == OURS and os.environ["KJIT_STRICT"] == "0" and "include" in (mistake or "")
        assert not mistake or is_forgiven, f"{loader} accepted {mistake}"
    return time.perf_counter() - start


def mistakes():
    """Each follows a right candidate, so that both see the same machine."""
    attempt(OURS, next(numbers))
    pairs = {name: (attempt(OURS, next(numbers)), attempt(OURS, next(numbers), name)) for name in MISTAKES}
    good = statistics.median(right for right, _ in pairs.values())
    ratios = {name: wrong / good for name, (_, wrong) in pairs.items()}
    for name, ratio in sorted(ratios.items(), key=lambda item: -item[1]):
        row(name, f"{duration(ratio * good)} ({ratio:.2f}x)", f"a right one {duration(good)}", "3x", ratio <= 3)
    median = statistics.median(ratios.values())
    row(f"median of {len(ratios)} mistakes", f"{median:.2f}x", "", "under 1.2x", median < 1.2)


def pool():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("fork"))


def behind_slow_builds():
    """A process to each core builds as PyTorch would, with two compilers each."""
    program = "import json, sys, kjit.cpp_extension as k; k.build_inline(**json.loads(sys.argv[1]))"
    alone = statistics.median(attempt(OURS, next(numbers)) for _ in range(3))
    commands = [[sys.executable, "-c", program, json.dumps(candidate(next(numbers)))] for _ in range(CORES)]
    variables = {**os.environ, "KJIT_ROUTE": "exact"}
    slow = [subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) for command in commands]
    try:
        while kjit("daemon", "status")["jobs"] < min(CORES, 2) and slow[0].poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        worst = max(attempt(OURS, next(numbers)) for _ in range(3))
        assert all(process.poll() is None for process in slow), "the slow builds ended too soon"
    finally:
        for process in slow:
            process.kill()
            process.wait()
    row(f"behind {CORES} slow builds, worst of 3", duration(worst), f"alone {duration(alone)}", "under 3 s", worst < 3)


def mixed(count):
    """Every third is wrong, by each mistake in turn."""
    kinds = itertools.cycle(MISTAKES)
    return [(next(numbers), next(kinds) if place % 3 == 2 else None) for place in range(count)]


def evaluate(workers, loader, batch):
    return [future.result() for future in [workers.submit(attempt, loader, *each) for each in batch]]


def throughput():
    daemon = psutil.Process(kjit("daemon", "start")["pid"])
    batch, seconds, resident = mixed(300), 0, []
    with pool() as workers:
        for start in range(0, len(batch), 100):
            seconds += timed(evaluate, workers, OURS, batch[start : start + 100])
            time.sleep(1)  # an idle daemon hands back what it has freed
            resident.append(daemon.memory_info().rss / 1e6)
    sizes = ", ".join(f"{size:.0f}" for size in resident)
    row("the daemon after each 100", f"{sizes} MB", "", "flat", resident[-1] <= 1.1 * resident[0] + 5)
    ours = 60 * len(batch) / seconds
    row("300 candidates, a third wrong", f"{ours:.0f} a minute", "", "", None)
    if "pytorch" in PARTS:
        sample = mixed(max(CORES, 3))
        with pool() as workers:
            theirs = 60 * len(sample) / timed(evaluate, workers, THEIRS, sample)
        beside = f"{theirs:.1f} a minute, over {len(sample)}"
        row("that, to PyTorch's throughput", f"{ours / theirs:.0f}x", beside, "40x", ours >= 40 * theirs)


def main():
    os.environ["PATH"] += f":{os.path.dirname(sys.executable)}"  # for ninja
    os.environ.setdefault("KJIT_STRICT", "1")
    if not HAS_GPU:
        os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"
    with empty_caches() as folder:
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "extensions")
        kjit("warm")
        start_table("Harnesses")
        for name, part in {"mistakes": mistakes, "queue": behind_slow_builds, "throughput": throughput}.items():
            if name in PARTS:
                with surviving(name):
                    part()


if __name__ == "__main__":
    main()
