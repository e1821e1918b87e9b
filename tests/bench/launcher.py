"""kjit nvcc beside plain nvcc and ccache: a miss, and a hit from the same and from a second checkout."""

import itertools
import json
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from report import empty_caches, medians, race, start_table
from support import BUILD

KJIT = str(BUILD / "bin/kjit")
SMALL = "__global__ void add(float *x) { x[threadIdx.x] += VERSION; }\nvoid run(float *x) { add<<<1, 32>>>(x); }\n"
SCAN = """#include <cub/block/block_scan.cuh>
template <int N> __global__ void scan(int *x) {
    __shared__ typename cub::BlockScan<int, N>::TempStorage storage;
    cub::BlockScan<int, N>(storage).InclusiveSum(x[threadIdx.x] + VERSION, x[threadIdx.x]);
}
void run(int *x) { scan<64><<<1, 64>>>(x); scan<256><<<1, 256>>>(x); }
"""
FILES = {
    "one kernel, sm_90": (SMALL, ["-arch=sm_90"]),
    "CUB, sm_80 and sm_90": (SCAN, ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]),
}
LAUNCHERS = {"kjit": [KJIT], "nvcc": [], **({"ccache": ["ccache"]} if shutil.which("ccache") else {})}
versions = itertools.count(1)


def processor_seconds(daemon):
    """Of the commands that have ended, and of the daemon with its compilers."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + sum(daemon.cpu_times()[:4])


def checkout(top, text, version):
    (top / "build").mkdir(parents=True, exist_ok=True)
    (top / "include").mkdir(exist_ok=True)
    (top / "include/version.h").write_text(f"#define VERSION {version}\n")
    (top / "k.cu").write_text(f'#include "version.h"\n{text}')
    for path in (top / "k.cu", top / "include/version.h"):
        os.utime(path, (0, 0))
    time.sleep(1.1)  # ccache distrusts a file that is younger
    return top


def compile_in(top, launcher, flags, daemon, times=1):
    """As CMake would. Gives the wall and the processor seconds of one run."""
    command = [*launcher, "nvcc", *flags, f"-I{top}/include", "-MD", "-MF", "k.d", "-c", f"{top}/k.cu", "-o", "k.o"]
    variables = {**os.environ, "CCACHE_BASEDIR": str(top)}
    wall, processor = time.perf_counter(), processor_seconds(daemon)
    for _ in range(times):
        subprocess.run(command, cwd=top / "build", env=variables, check=True)
    return (time.perf_counter() - wall) / times, (processor_seconds(daemon) - processor) / times


def race_both_clocks(what, measure, names, rounds, targets, rivals):
    found = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            found[name].append(measure(name))
    for clock, (label, target, factor) in enumerate(targets):
        times = medians({name: iter([each[clock] for each in found[name]]).__next__ for name in names}, rounds, 0)
        race(f"{what}: {label}", times, target, factor, rivals)


def measure_file(folder, title, text, flags, daemon):
    def miss(name):
        return compile_in(checkout(folder / name, text, next(versions)), LAUNCHERS[name], flags, daemon)

    targets = [("wall", "0.7x on idle cores", 0.7), ("processor", "1.05x", 1.05)]
    race_both_clocks(f"{title}, a miss", miss, LAUNCHERS, 3, targets, ["nvcc"])

    caches = [name for name in LAUNCHERS if name != "nvcc"]
    targets = [(clock, "ccache's", 1) for clock in ("wall", "processor")]
    for place, prefix in (("a hit", ""), ("a hit from a second checkout", "copy-")):
        for name in caches if prefix else ():
            shutil.copytree(folder / name, folder / f"{prefix}{name}")
        time.sleep(1.1)

        def hit(name, prefix=prefix):
            return compile_in(folder / f"{prefix}{name}", LAUNCHERS[name], flags, daemon, times=20)

        misses = ask("cache", "stats")["misses"]
        race_both_clocks(f"{title}, {place}", hit, caches, 5, targets, None)
        if ask("cache", "stats")["misses"] != misses:
            print("| | the first of those missed | | | |")


def ask(*words):
    return json.loads(subprocess.run([KJIT, *words, "--json"], capture_output=True, check=True).stdout)


def main():
    if not shutil.which("nvcc"):
        print("nvcc is not on the PATH, so kjit nvcc is not measured")
        return
    with empty_caches() as folder:
        os.environ["CCACHE_DIR"] = str(folder / "ccache")
        daemon = psutil.Process(ask("daemon", "start")["pid"])
        compile_in(checkout(folder / "first", SMALL, 0), [KJIT], [], daemon)  # identifies the compilers, once
        start_table("kjit nvcc")
        for number, (title, (text, flags)) in enumerate(FILES.items()):
            measure_file(Path(folder, str(number)), title, text, flags, daemon)


if __name__ == "__main__":
    main()
