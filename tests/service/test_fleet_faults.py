"""Stores that fail in passing, are far away or are set up wrongly. Most are stand-ins on loopback."""

# ruff: noqa: F811
import contextlib
import hashlib
import hmac
import http.server
import itertools
import re
import socketserver
import threading
import time

import pytest

from fleet_support import Fleet, fleet, on, servers  # noqa: F401
from service_support import wait_until
from stores import HOST

SECRET = "a-secret/of+40-characters-as-amazon-has="


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


class Bucket(http.server.BaseHTTPRequestHandler):
    """Checks signatures as Amazon describes them. `faults` gives each request a status, 0 to hang up, or None."""

    protocol_version = "HTTP/1.1"
    delay, error, region = 0, b"", "us-east-1"

    def log_message(self, *_):
        pass

    def is_signed(self, body):
        scope, names, given = re.match(r".*=id/(.+), .*=(.+), .*=(.+)", self.headers["Authorization"]).groups()
        needed = sorted(name for name in map(str.lower, self.headers) if name == "host" or name.startswith("x-amz-"))
        headers = "".join(f"{name}:{self.headers[name]}\n" for name in needed)
        request = "\n".join([self.command, self.path, "", headers, names, hashlib.sha256(body).hexdigest()])
        text = ["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), "\n".join(text)]:
            key = hmac.digest(key, part.encode(), "sha256")
        return (given, names.split(";"), self.headers["x-amz-security-token"]) == (key.hex(), needed, "to/ken=")

    def do_GET(self):
        body, status, reply = self.rfile.read(int(self.headers["Content-Length"] or 0)), next(self.faults), self.error
        time.sleep(self.delay)
        if status == 0:
            self.close_connection = True
            return
        if not self.is_signed(body):
            status, reply = 403, b"<Code>SignatureDoesNotMatch</Code>"
        elif not status and self.command == "PUT":
            status, self.objects[self.path] = 200, body
        elif not status:
            status, reply = 200 if self.path in self.objects else 404, self.objects.get(self.path, b"")
        self.send_response(status)
        self.send_header("x-amz-bucket-region", self.region)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply)

    do_HEAD = do_PUT = do_GET

    @classmethod
    def variables(cls):
        return {
            "KJIT_REMOTE": "s3://bucket/prefix",
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{cls.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "to/ken=",
        }


@pytest.fixture
def s3(tmp_path):
    bucket = type("Own", (Bucket,), {"objects": {}, "faults": itertools.repeat(None)})
    with serving(bucket) as bucket.port:
        hosts = Fleet(bucket, tmp_path)
        yield hosts
        for host in hosts.hosts:
            host.settle().run("daemon", "stop")


def test_passing_faults_lose_no_upload_and_no_hit(s3):
    s3.store.faults = itertools.cycle([503, None, 500, None, None, 0, None, 429, 502, None])
    writer, reader = s3.writer(), s3.reader()
    assert [writer.build(value).warnings for value in range(3)] == [[]] * 3
    writer.settle()
    assert [reader.build(value).outcome for value in range(3)] == [(value, "hit") for value in range(3)]


def test_a_distant_store_comes_back(s3):
    writer, reader = s3.writer(), s3.reader(KJIT_REMOTE_TIMEOUT="1.5")
    made = writer.build(1)
    writer.settle()
    s3.store.faults = itertools.repeat(503)
    assert "503" in reader.build(1).warnings[0]
    s3.store.faults, s3.store.delay = itertools.repeat(None), 0.6
    wait_until(lambda: reader.report("cache", "rm", made.key) is not None and reader.build(1).hit)


@pytest.mark.parametrize(
    ("status", "store", "variables", "words"),
    [
        (404, {"error": b"<Error><Code>NoSuchBucket</Code></Error>"}, {}, "404, NoSuchBucket"),
        (301, {"region": "eu-west-1"}, {}, "set AWS_REGION=eu-west-1"),
        (None, {}, {"AWS_SECRET_ACCESS_KEY": "other"}, "403, SignatureDoesNotMatch"),
    ],
)
def test_a_lasting_fault_is_named(s3, status, store, variables, words):
    for name, value in {"faults": itertools.repeat(status), **store}.items():
        setattr(s3.store, name, value)
    reader = s3.reader(**variables)
    assert words in reader.build(1).warnings[0]
    assert words in reader.run("doctor", "-t", "cpu", KJIT_PYTHON=None, PATH="/usr/bin:/bin").stdout


def test_redis_gets_new_connections_after_a_failover(s3):
    connections, written = itertools.count(), []

    class Redis(socketserver.StreamRequestHandler):
        def handle(self):
            is_replica = next(connections) == 0
            while line := self.rfile.readline():
                verb, key, *_ = [self.rfile.read(int(self.rfile.readline()[1:]) + 2) for _ in range(int(line[1:]))]
                is_write = verb == b"SET\r\n"
                written.extend([key] if is_write and not is_replica else [])
                self.wfile.write(b"$0\r\n\r\n" if not is_write else b"-READONLY\r\n" if is_replica else b"+OK\r\n")

    with serving(Redis) as port:
        writer = s3.writer(KJIT_REMOTE=f"redis://{HOST}:{port}")
        assert writer.build(1).warnings == []
        writer.settle().run("daemon", "stop")
    assert any(key.endswith(b".list\r\n") for key in written)


@on("redis")
def test_a_redis_url_may_be_as_redis_cli_takes_it(fleet):
    store = fleet.store
    store.call("ACL", "SETUSER", "default", "-select")
    try:
        writer = fleet.writer(KJIT_REMOTE=f"redis://{store.secret}@{HOST}:{store.port}/0")
        assert writer.build(1).warnings == []
    finally:
        store.call("ACL", "SETUSER", "default", "+select")
