"""A fleet's cache on each kind of store, on loopback. A host is a cache folder, with its own daemon and workers."""

import functools
import itertools
import multiprocessing
import os
import random
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch  # noqa: F401 - a fresh host's load doesn't include importing it

from candidates import candidate
from kjit.cpp_extension import build_inline, load_inline
from report import duration, empty_caches, row, start_table, timed
from stores import HOST, SERVERS, NotInstalled, free_ports
from support import HAS_GPU, ROOT

sys.path.append(str(ROOT / "tests/service"))
from fleet_support import Fleet
from service_support import Wire, source

HOSTS, KERNELS = 32, 20
DEFAULTS = {"KJIT_REMOTE_TIMEOUT": ""}
numbers = itertools.count(1)


def with_variables(variables, call, *arguments):
    """In a child, so that this process has loaded no extension and knows no daemon."""

    def child():
        os.environ.update(variables)
        results.put(call(*arguments))

    context = multiprocessing.get_context("fork")
    results, process = context.SimpleQueue(), context.Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def time_extension(function, number):
    return timed(lambda: function(**candidate(number)))


def time_new_extension(variables):
    return with_variables(variables, time_extension, build_inline, next(numbers))


def connect(host):
    return Wire(host.report("daemon", "start")["socket"])


def time_kernel(wire, variables):
    text, start = source(next(numbers)), time.perf_counter()
    assert not wire.compile(text, env=variables)["cache_hit"]
    return time.perf_counter() - start


def fresh_host(kind, fleet, builder):
    number = next(numbers)
    with_variables(builder.variables, time_extension, build_inline, number)
    builder.report("cache", "push", "--all")
    times, compiles = [], 0
    for _ in range(7):
        host = fleet.reader(**DEFAULTS)
        variables = {**host.variables, "TORCH_EXTENSIONS_DIR": str(host.folder)}
        times.append(with_variables(variables, time_extension, load_inline, number))
        compiles += host.report("cache", "stats")["compiles"]
        host.run("daemon", "stop")
    largest = max(len(fleet.store.get(name)) for name in fleet.store.names())
    seconds = statistics.median(times)
    found = f"{duration(seconds)}, {compiles} compiles"
    met = seconds < 0.3 and not compiles
    row(f"{kind}: a fresh host loads an extension", found, f"{largest // 1000} KB", "0.3 s, none", met)


def misses(what, kind, builder, time_one, rounds):
    """A build's own time drifts by more than a store adds, so the time that its entry records is taken out."""
    roles = {"none": {"KJIT_REMOTE": ""}, "reader": {"KJIT_REMOTE_SIGNING_KEY": ""}, "writer": {}}
    builds, rests, shuffler = [], {role: [] for role in roles}, random.Random(0)
    with connect(builder) as wire:
        for _ in range(rounds):
            for role in shuffler.sample(list(roles), len(roles)):
                seconds = time_one({**builder.variables, **roles[role]})
                wire.ask("cache_push")
                builds.append(wire.ask("cache_list", kind=kind, sort="created", limit=1)["entries"][0]["seconds"])
                rests[role].append(seconds - builds[-1])
    rest = statistics.median(rests.pop("none"))
    usual, added = statistics.median(builds) + rest, {role: statistics.median(rests[role]) - rest for role in rests}
    found = ", ".join(f"{role} {extra * 1000:+.1f} ms ({extra / usual:+.1%})" for role, extra in added.items())
    row(what, found, f"no store {duration(usual)}", "5%", max(added.values()) <= 0.05 * usual)


def dead_store(what, fleet, port):
    host = fleet.writer(**fleet.store.variables(port), **DEFAULTS)
    with connect(host) as wire:
        usual = statistics.median(time_kernel(wire, {}) for _ in range(9))
        first, *later = [time_kernel(wire, host.variables) - usual for _ in range(40)]
    host.run("daemon", "stop")
    found = f"first miss {first:+.3f} s; later ones {statistics.median(later):+.3f} s, at worst {max(later):+.3f} s"
    row(what, found, f"no store {duration(usual)}", "1 s, once", first <= 1 and max(later) < 0.2)


def stampede(kind, fleet):
    hosts = [fleet.writer(**DEFAULTS) for _ in range(HOSTS)]
    texts, wires = [source(next(numbers)) for _ in range(KERNELS)], [connect(host) for host in hosts]

    def work(host, wire):
        with wire:
            return sum(not wire.compile(text, env=host.variables)["cache_hit"] for text in texts)

    start = time.perf_counter()
    with ThreadPoolExecutor(HOSTS) as pool:
        compiles = sum(pool.map(work, hosts, wires))
    seconds, errors = time.perf_counter() - start, sum(host.settle().counts().get("errors", 0) for host in hosts)
    found = f"{compiles} compiles in {duration(seconds)}, {errors} errors"
    what = f"{kind}: {HOSTS} hosts need {KERNELS} kernels"
    row(what, found, f"no store {HOSTS * KERNELS} compiles", f"{KERNELS} compiles", compiles == KERNELS)


def measure(kind, fleet):
    builder = fleet.writer(KJIT_CACHE_DIR=os.environ["KJIT_CACHE_DIR"], **DEFAULTS)
    fresh_host(kind, fleet, builder)
    with connect(builder) as wire:
        misses(f"{kind}: a miss, on a tiny kernel", "kernel", builder, functools.partial(time_kernel, wire), 60)
    misses(f"{kind}: a miss, on an extension", "extension", builder, time_new_extension, 5)
    dead_store(f"{kind}: a closed port", fleet, *free_ports(1))
    with socket.create_server((HOST, 0)) as silent:
        dead_store(f"{kind}: a silent port", fleet, silent.getsockname()[1])
    stampede(kind, fleet)


def main():
    start_table("A fleet's cache")
    if not HAS_GPU:
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
    with empty_caches() as folder:
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "extensions")
        for kind in sys.argv[1:] or SERVERS:
            try:
                with SERVERS[kind](tempfile.mkdtemp(dir=folder)) as store:
                    fleet = Fleet(store, Path(tempfile.mkdtemp(dir=folder)))
                    try:
                        measure(kind, fleet)
                    finally:
                        for host in fleet.hosts:
                            host.run("daemon", "stop")
            except NotInstalled as missing:
                row(kind, "not measured", missing, "", None)


if __name__ == "__main__":
    main()
