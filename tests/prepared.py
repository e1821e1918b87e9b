"""What every extension build needs and no test is about: PyTorch's index, precompiled headers and helper objects.

Tests stop daemons, damage blobs and count misses, so each pytest worker has a cache of its own. These entries take
half a minute to make, so the workers pass them round through a pool. A blob never changes and needs no index to be
found, which makes a hard link enough.
"""

import contextlib
import fcntl
import json
import os
import subprocess
import sys

from support import BUILD

COMPILED = {"headers", "helper", "toolchain"}
KINDS = COMPILED | {"index", "macros"}
BLOBS = "blobs/*/*-" + "?" * 32


def link(blob, place):
    place.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError, FileNotFoundError):
        os.link(blob, place)


class Pool:
    """`cache` is this worker's, on the pool's file system."""

    def __init__(self, folder, cache):
        self.folder, self.cache = folder, cache
        # The index and the lists of macros are the daemon's own work, which a sanitized daemon should do again.
        self.shelves = {kind: folder / ("compiled" if kind in COMPILED else f"by-{BUILD.name}") for kind in KINDS}
        self.taken = set()  # one that the cache has evicted since is not forced back on it

    def kjit(self, *arguments):
        variables = {**os.environ, "KJIT_CACHE_DIR": str(self.cache), "KJIT_PYTHON": sys.executable}
        return subprocess.run(
            [BUILD / "bin/kjit", *arguments], env=variables, stdout=subprocess.PIPE, check=True
        ).stdout

    def take(self):
        for shelf in set(self.shelves.values()):
            for blob in set(shelf.glob(BLOBS)) - self.taken:
                link(blob, self.cache / blob.relative_to(shelf))
                self.taken.add(blob)

    def give(self):
        entries = json.loads(self.kjit("cache", "ls", "--json"))["entries"]
        shelves = {entry["key"]: self.shelves[entry["kind"]] for entry in entries if entry["kind"] in KINDS}
        for blob in self.cache.glob(BLOBS):
            if shelf := shelves.get(blob.name[-32:]):
                link(blob, shelf / blob.relative_to(self.cache))

    def warm(self):
        """The first worker makes what is missing, on all cores, while the others wait."""
        with open(self.folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.take()
            self.kjit("warm")
            self.give()
