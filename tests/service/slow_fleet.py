"""Each real server behind a proxy that adds 300 ms and fails one request in ten. `make test-stores` runs this."""

# ruff: noqa: F811
import contextlib
import random
import select
import socket
import socketserver
import threading
import time

from fleet_support import fleet, on, servers  # noqa: F401
from stores import HOST, Redis

KERNELS, DELAY_SECONDS = 40, 0.3
BUSY = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@contextlib.contextmanager
def poor_proxy(store):
    """Gives its port, and a list of the failures. A request is what a client sends before the server's next word."""
    dice, failures = random.Random(1), []
    refusals = [b"", b"-LOADING\r\n" if isinstance(store, Redis) else BUSY]  # the first only hangs up

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((HOST, store.port)) as server, contextlib.suppress(ConnectionError):
                self.relay(self.request, server)

        def relay(self, client, server):
            last = server
            while data := (speaker := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                if speaker is client and last is server:
                    time.sleep(DELAY_SECONDS)
                    if dice.random() < 0.1:
                        failures.append(dice.choice(refusals))
                        client.sendall(failures[-1])
                        return
                (server if speaker is client else client).sendall(data)
                last = speaker

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_address[1], failures
        proxy.shutdown()


@on()
def test_a_distant_failing_store_loses_no_upload_and_few_hits(fleet):
    with poor_proxy(fleet.store) as (port, failures):
        distant = {**fleet.store.variables(port), "KJIT_REMOTE_TIMEOUT": None}
        writer, reader = fleet.writer(**distant), fleet.reader(**distant)
        for value in range(KERNELS):
            writer.build(value)
        writer.settle()
        uploaded = [sum(name.endswith(suffix) for name in fleet.store.names()) for suffix in (".blob", ".list")]
        builds = [reader.build(value) for value in range(KERNELS)]
    hits = sum(build.hit for build in builds)
    print(f"{len(failures)} requests failed; blobs and lists: {uploaded}; hits: {hits} of {KERNELS}")
    assert len(failures) > KERNELS / 2
    assert uploaded == [KERNELS, KERNELS]
    assert [build.value for build in builds] == list(range(KERNELS))
    assert hits >= 0.95 * KERNELS
