"""Hosts that share nothing but a store: each is a cache folder, and so a daemon, of its own."""

import contextlib

import pytest

from service_support import Build, report, run, source, write
from stores import SERVERS, NotInstalled


class Host:
    def __init__(self, folder, variables):
        self.folder, self.variables = folder, {"KJIT_CACHE_DIR": str(folder / "cache"), **variables}

    def start_build(self, value="VALUE", preamble="", **options):
        return Build(write(self.folder / "k.cu", source(value, preamble)), **{**self.variables, **options})

    def build(self, *arguments, **options):
        return self.start_build(*arguments, **options).wait()

    def build_with_header(self, value):
        write(self.folder / "value.h", f"#define VALUE {value}\n")
        return self.build(preamble='#include "value.h"')

    def run(self, *arguments, **options):
        return run(*arguments, **{**self.variables, **options})

    def report(self, *arguments, **options):
        return report(*arguments, **{**self.variables, **options})

    def settle(self):
        """Waits for the uploads in the background, and adds none."""
        self.run("cache", "push", KJIT_REMOTE=None)
        return self

    def counts(self):
        """The store's counts that aren't zero."""
        statistics = self.report("cache", "stats")
        return {name[7:]: count for name, count in statistics.items() if name.startswith("remote_") and count}

    def why(self):
        return self.report("cache", "why", "-n", "1")["misses"][0]["reasons"][-1]


class Fleet:
    def __init__(self, store, folder):
        self.store, self.folder, self.hosts = store, folder, []
        self.key_file, self.public_key = self.new_key("key")

    def new_key(self, name):
        return str(self.folder / name), report("cache", "keygen", self.folder / name)["public_key"]

    def reader(self, **variables):
        # The timeout is for a busy machine: the tests of slow stores set their own.
        given = {**self.store.variables(), "KJIT_REMOTE_TRUSTED_KEYS": self.public_key, "KJIT_REMOTE_TIMEOUT": "30"}
        self.hosts.append(Host(self.folder / f"host{len(self.hosts)}", {**given, **variables}))
        self.hosts[-1].folder.mkdir()
        return self.hosts[-1]

    def writer(self, **variables):
        return self.reader(**{"KJIT_REMOTE_SIGNING_KEY": self.key_file, **variables})


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Starts each kind when it is first asked for."""
    with contextlib.ExitStack() as stack:
        started = {}

        def server(kind):
            try:
                if kind not in started:
                    started[kind] = stack.enter_context(SERVERS[kind](tmp_path_factory.mktemp(kind)))
            except NotInstalled as missing:
                pytest.skip(str(missing))
            return started[kind]

        yield server


@pytest.fixture
def fleet(request, servers, tmp_path):
    """Its store starts empty. `on` chooses the kinds."""
    fleet = Fleet(servers(request.param), tmp_path)
    fleet.store.clear()
    yield fleet
    for host in fleet.hosts:
        host.settle().run("daemon", "stop")


def on(*kinds):
    return pytest.mark.parametrize("fleet", kinds or SERVERS, indirect=True)
