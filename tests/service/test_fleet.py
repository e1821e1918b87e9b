"""Hosts share what they build through real stores, take only what a trusted key signed, and never depend on a store."""

# ruff: noqa: F811
import os
import random
import shutil
import signal
import socket
import stat
import subprocess

import psutil
import pytest

from fleet_support import fleet, on, servers  # noqa: F401
from service_support import blobs, has_ended, refusal, run, script, wait_until, write
from stores import HOST, free_ports
from support import BUILD, ROOT


@on()
def test_a_fresh_host_compiles_nothing(fleet):
    writer, reader = fleet.writer(), fleet.reader()
    made = writer.build(7)
    assert (made.outcome, made.warnings) == ((7, "miss"), [])
    assert (writer.settle().counts(), writer.why()) == ({"misses": 1, "uploads": 1}, "the store had none")
    found = reader.build(7)
    assert (found.outcome, found.key, found.warnings) == ((7, "hit"), made.key, [])
    assert reader.build(7).hit
    assert (reader.counts(), reader.report("cache", "stats")["compiles"]) == ({"hits": 1}, 0)
    assert reader.report("cache", "verify") == {"checked": 1, "damaged": []}
    assert len(fleet.store.get(fleet.store.only(".blob"))) < blobs(writer.folder / "cache")[0].stat().st_size / 2
    assert "store hits" in reader.run("cache", "stats").stdout


@on()
def test_an_entry_must_fit_this_host_s_headers(fleet):
    writer, reader = fleet.writer(), fleet.reader()
    for value in (1, 2):
        writer.build_with_header(value)
    writer.settle()
    assert [reader.build_with_header(value).outcome for value in (1, 2, 3)] == [(1, "hit"), (2, "hit"), (3, "miss")]
    assert "only for other headers" in reader.why()
    assert reader.settle().counts() == {"hits": 2, "misses": 1}
    assert reader.build(1, target="sm_80").outcome == (1, "miss")


@on()
def test_an_entry_of_megabytes_is_uploaded_as_the_daemon_stops(fleet):
    noise = f'[[gnu::used]] __device__ char noise[] = "{random.Random(1).randbytes(2 << 20).hex()}";'
    writer = fleet.writer()
    writer.build(1, noise, target="cpu")
    daemon = writer.report("daemon", "status")["pid"]
    writer.report("daemon", "stop")
    wait_until(lambda: has_ended(daemon))
    assert max(len(fleet.store.get(name)) for name in fleet.store.names()) > 2 << 20
    assert fleet.reader().build(1, noise, target="cpu").outcome == (1, "hit")


@on("redis")
def test_a_list_keeps_the_latest_candidates(fleet):
    writer, reader = fleet.writer(), fleet.reader()
    for value in range(17):
        writer.build_with_header(value)
        writer.settle()
    assert [reader.build_with_header(value).hit for value in (0, 1, 16)] == [False, True, True]


@on("redis")
def test_teams_that_trust_only_themselves_share_a_store(fleet):
    key_file, public_key = fleet.new_key("other")
    theirs = {"KJIT_REMOTE_SIGNING_KEY": key_file, "KJIT_REMOTE_TRUSTED_KEYS": public_key}
    first, second = fleet.writer(), fleet.writer(**theirs)
    first.build(1)
    first.settle()
    assert second.build(1).outcome == (1, "miss")
    assert second.why() == "the store has an entry that is signed by a key that is not trusted"
    second.settle()
    for trusted in (fleet.public_key, public_key, f"{'0' * 64},\r\n {public_key.upper()}"):
        assert fleet.reader(KJIT_REMOTE_TRUSTED_KEYS=trusted).build(1).hit
    assert not fleet.writer(KJIT_REMOTE_TRUSTED_KEYS=None).build(1).hit


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@on()
@pytest.mark.parametrize("suffix", [".blob", ".list"])
def test_what_has_been_tampered_with_is_a_counted_miss(fleet, suffix):
    store, writer, reader = fleet.store, fleet.writer(), fleet.reader()
    writer.build(666)
    writer.settle()
    other = store.get(store.only(suffix))
    store.clear()
    writer.build(1)
    writer.settle()
    name = store.only(suffix)
    sound, unsigned = store.get(name), blobs(writer.folder / "cache")[0].read_bytes()
    faults = [
        (unsigned, "is not signed"),
        (flipped(sound, 10), "altered"),
        (flipped(sound, 108), "altered"),
        (flipped(sound, len(sound) - 5), "altered"),
        (other, "renamed"),
        (sound[:-1], "cut"),
        (sound + bytes(5 << 20), "past the size limit"),
    ]
    for contents, words in faults:
        store.put(name, contents)
        built = reader.build(1)
        assert built.outcome == (1, "miss")
        assert words in reader.why() and words in built.warnings[0]
        reader.report("cache", "rm", built.key)
    assert reader.counts() == dict.fromkeys(["misses", "rejections", "errors"], len(faults))

    mender = fleet.writer()
    mender.build(1)
    mender.settle()
    assert reader.build(1).hit


@on()
def test_push_uploads_what_the_store_lacks(fleet):
    writer = fleet.writer()
    writer.build(1, KJIT_REMOTE=None)
    writer.build(2)
    assert writer.report("cache", "push", "--all") == {"uploaded": 1, "already_held": 1}
    fleet.store.remove(min(name for name in fleet.store.names() if name.endswith(".blob")))
    assert writer.report("cache", "push", "--all") == {"uploaded": 1, "already_held": 1}
    reader = fleet.reader()
    assert [reader.build(value).hit for value in (1, 2)] == [True, True]
    assert "KJIT_REMOTE_SIGNING_KEY is not set" in reader.run("cache", "push").stderr


@on("redis")
def test_push_sends_only_what_was_built_or_used_with_that_store(fleet):
    writer = fleet.writer()
    writer.build(1, KJIT_REMOTE=None)
    writer.build(2, **fleet.store.variables(*free_ports(1)))  # for another store
    writer.build(3, KJIT_REMOTE=None)
    assert writer.build(3).hit
    writer.build(4, KJIT_REMOTE_SIGNING_KEY=None)
    writer.settle().run("daemon", "stop")
    assert writer.report("cache", "push") == {"uploaded": 2, "already_held": 0}
    reader = fleet.reader()
    assert [reader.build(value).hit for value in (1, 2, 3, 4)] == [False, False, True, True]


@on()
def test_hosts_that_start_together_compile_once(fleet):
    hosts = [fleet.writer() for _ in range(4)]
    builds = [host.start_build(5) for host in hosts]
    assert sorted(build.wait().outcome for build in builds) == [(5, "hit")] * 3 + [(5, "miss")]


def gated_compiler(folder):
    """Its compiles wait for as long as the working folder holds a file named gate."""
    wait = 'case "$*" in *-fPIC*) touch "$PWD/started"; while [ -e "$PWD/gate" ]; do sleep 0.02; done;; esac'
    return script(folder / "c++", f'{wait}\nexec c++ "$@"')


@on("redis")
@pytest.mark.parametrize("fate", ["finishes", "fails", "is killed"])
def test_a_host_waits_for_a_lease_s_holder_but_not_for_ever(fleet, fate):
    holder, waiter, compiler = fleet.writer(), fleet.reader(), gated_compiler(fleet.folder)
    value = "undeclared" if fate == "fails" else 3
    gate = write(holder.folder / "gate", "")
    holding = holder.start_build(value, target="cpu", CXX=compiler, cwd=holder.folder)
    wait_until((holder.folder / "started").exists)
    waiting = waiter.start_build(value, target="cpu", CXX=compiler, cwd=waiter.folder)
    lease = fleet.store.only(".lease")
    first = fleet.store.get(lease)
    wait_until(lambda: fleet.store.get(lease) != first)
    assert not (waiter.folder / "started").exists()
    if fate == "is killed":
        daemon = holder.report("daemon", "status")["pid"]
        os.kill(daemon, signal.SIGSTOP)
        holding.process.kill()
        os.kill(daemon, signal.SIGKILL)
    gate.unlink()
    holding.process.communicate()
    if fate == "fails":
        assert "undeclared" in waiting.process.communicate(timeout=60)[1]
        assert not [name for name in fleet.store.names() if not name.endswith(".lease")]
    else:
        assert waiting.wait().outcome == (3, "hit" if fate == "finishes" else "miss")


@on()
def test_a_closed_store_costs_a_warning_and_push_says_so(fleet):
    host = fleet.writer(**fleet.store.variables(*free_ports(1)))
    built = host.build(1)
    assert built.outcome == (1, "miss")
    assert ["building here" in line for line in built.warnings] == [True]
    assert "uploads have failed" in host.run("cache", "push", KJIT_REMOTE=None).stderr
    assert host.counts() == {"errors": 2}
    assert host.why().startswith("the store failed")
    pushed = host.run("cache", "push")
    assert (pushed.returncode, "can't upload to" in pushed.stderr) == (1, True)
    assert host.report("cache", "push", "--all", **fleet.store.variables())["uploaded"] == 1


@on()
def test_a_silent_store_holds_up_one_request_and_no_other(fleet):
    with socket.create_server((HOST, 0)) as silent:
        host = fleet.reader(**fleet.store.variables(silent.getsockname()[1]), KJIT_REMOTE_TIMEOUT="600")
        host.build(1, KJIT_REMOTE=None)
        silent.settimeout(30)
        waiting = host.start_build(2)
        with silent.accept()[0]:
            assert host.build(1, KJIT_REMOTE="").hit
            assert waiting.process.poll() is None
        assert waiting.wait().outcome == (2, "miss")
        assert host.build(3).outcome == (3, "miss")  # which would take ten minutes, if it asked
        assert "did not answer in time" in host.build(4, KJIT_REMOTE_TIMEOUT="0.1").warnings[0]


@on("redis")
def test_a_store_that_comes_back_is_used_again(fleet):
    writer, reader = fleet.writer(), fleet.reader()
    assert [writer.build(value).hit for value in (1, 2)] == [False, False]
    writer.settle()
    assert reader.build(1).hit
    fleet.store.call("CLIENT", "KILL", "TYPE", "normal")
    assert (reader.build(2).hit, reader.counts()) == (True, {"hits": 2})

    hasty = fleet.reader(KJIT_REMOTE_TIMEOUT="1")
    fleet.store.process.send_signal(signal.SIGSTOP)
    try:
        assert not hasty.build(1).hit
    finally:
        fleet.store.process.send_signal(signal.SIGCONT)
    wait_until(lambda: hasty.report("cache", "clear") and hasty.build(2).hit)


@on("redis")
def test_a_store_whose_writes_hang_costs_one_wait_and_still_serves(fleet):
    first, second = fleet.writer(), fleet.writer(KJIT_REMOTE_TIMEOUT="1")
    first.build(1)
    first.settle()
    fleet.store.call("CLIENT", "PAUSE", "60000", "WRITE")
    try:
        assert "did not answer in time" in second.build(2).warnings[0]
        assert (second.build(3).warnings, second.build(1).hit) == ([], True)
    finally:
        fleet.store.call("CLIENT", "UNPAUSE")


@on("redis")
def test_a_full_store_still_serves(fleet):
    first, second = fleet.writer(), fleet.writer()
    first.build(1)
    first.settle()
    fleet.store.call("CONFIG", "SET", "maxmemory", "1")
    try:
        assert [second.build(value).outcome for value in (2, 1)] == [(2, "miss"), (1, "hit")]
        assert "OOM" in second.run("cache", "push").stderr
    finally:
        fleet.store.call("CONFIG", "SET", "maxmemory", "0")
    assert second.report("cache", "push") == {"uploaded": 1, "already_held": 1}


@on("redis")
def test_a_host_that_can_t_store_still_shares(fleet):
    nowhere = write(fleet.folder / "file", "")
    writer, reader = fleet.writer(KJIT_CACHE_DIR=f"{nowhere}/a"), fleet.reader(KJIT_CACHE_DIR=f"{nowhere}/b")
    writer.build(1)
    writer.settle()
    assert reader.build(1).outcome == (1, "hit")


@on()
def test_credentials_are_checked_and_never_kept_or_shown(fleet):
    secret, right = fleet.store.secret, fleet.writer()
    wrong = fleet.writer(**{name: text.replace(secret, f"{secret}2") for name, text in fleet.store.variables().items()})
    said = [*wrong.build(1, KJIT_LOG=1).warnings, wrong.run("cache", "push").stderr]
    assert any(word in said[-1] for word in ("WRONGPASS", "401", "403"))
    assert fleet.store.names() == []
    said += right.build(1, KJIT_LOG=1).warnings
    said += [host.run("cache", command).stdout for host in (right, wrong) for command in ("push", "why", "stats")]
    kept = [path.read_bytes() for path in fleet.folder.glob("host*/cache/**/*") if path.is_file()]
    assert not any(secret in text for text in said) and not any(secret.encode() in data for data in kept)


@on("http")
def test_certificates_tokens_and_redirects(fleet):
    store, host = fleet.store, fleet.writer()
    secure = f"https://fleet:{store.secret.replace('-', '%2D')}@{HOST}:{store.tls_port}/cache/"
    assert "certificate" in host.build(1, KJIT_REMOTE=secure, SSL_CERT_FILE=None).warnings[0]
    assert host.report("cache", "push", KJIT_REMOTE=secure, SSL_CERT_FILE=store.certificate)["uploaded"] == 1
    relative = {"KJIT_REMOTE": secure, "SSL_CERT_FILE": store.certificate.name, "cwd": store.folder}
    assert host.report("cache", "push", **relative)["already_held"] == 1
    reader, url = fleet.reader(), f"http://{HOST}:{store.port}"
    assert "401" in reader.build(2, KJIT_REMOTE=f"{url}/token").warnings[0]
    assert reader.build(3, KJIT_REMOTE=f"{url}/token", KJIT_REMOTE_TOKEN=store.secret).warnings == []
    assert "307" in reader.build(4, KJIT_REMOTE=f"{url}/moved").warnings[0]
    assert "elsewhere" not in (store.folder / "access.log").read_text()


@on("redis")
def test_redis_over_tls(fleet):
    secure = fleet.store.secure_variables()
    writer, reader = fleet.writer(**secure), fleet.reader(**secure)
    large = f"__device__ unsigned noise[] = {{{str(list(random.Random(1).randbytes(60_000)))[1:-1]}}};"
    assert writer.build(1, large).warnings == []
    writer.settle()
    assert reader.build(1, large).outcome == (1, "hit")
    assert "certificate" in reader.build(2, SSL_CERT_FILE=None).warnings[0]
    other_name = secure["KJIT_REMOTE"].replace(HOST, "localhost")
    assert "certificate" in reader.build(3, KJIT_REMOTE=other_name).warnings[0]
    assert "rediss://" in reader.build(4, KJIT_REMOTE=secure["KJIT_REMOTE"].replace("rediss", "redis")).warnings[0]


@on("redis")
def test_nothing_is_written_when_the_database_is_refused(fleet):
    writer = fleet.writer(KJIT_REMOTE=fleet.store.variables()["KJIT_REMOTE"] + "/9999")
    assert "ERR" in writer.build(1).warnings[0]
    writer.run("doctor", "-t", "cpu", KJIT_PYTHON=None, PATH="/usr/bin:/bin")
    writer.settle()
    assert fleet.store.names() == []


@on("redis")
def test_a_store_holds_no_source(fleet):
    """A reader's blobs are what the store holds, decompressed."""
    writer, reader, private = fleet.writer(), fleet.reader(), "// a trade secret"
    pushed = writer.build(1, private, KJIT_REMOTE=None)
    writer.build(2, private)
    writer.report("cache", "push", "--all")
    assert [reader.build(value, private).outcome for value in (1, 2)] == [(1, "hit"), (2, "hit")]
    assert [b"trade secret" in blob.read_bytes() for blob in blobs(reader.folder / "cache")] == [False, False]
    assert private in writer.report("cache", "show", pushed.key)["source"]
    reader.build(3, private)
    assert reader.report("cache", "why", "-n", "1")["misses"][0]["reasons"][0] == "the source changed"


def test_without_the_libraries_headers_make_says_so_and_a_store_is_refused(tmp_path):
    prefix, headers = tmp_path / "prefix", write(tmp_path / "include/sodium.h", "#include <absent.h>\n").parent
    for folder in ("bin", "lib", "share"):
        shutil.copytree(BUILD / folder, prefix / folder)
    settings = [f"BUILD={prefix}", f"CPPFLAGS=-I{headers}", "PYTHON_INCLUDE="]
    made = subprocess.run(["make", "stores-plugin", *settings], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "Not building the plugin" in made.stderr

    def kjit(*arguments):
        own = {"KJIT_CACHE_DIR": str(tmp_path / "cache"), "KJIT_REMOTE": f"redis://{HOST}:{free_ports(1)[0]}"}
        return subprocess.run([prefix / "bin/kjit", *arguments], env=os.environ | own, capture_output=True, text=True)

    try:
        built = kjit("compile", write(tmp_path / "k.cu", "__global__ void k() {}"), "--target", "cpu")
        assert (built.returncode, "built without its plugin for stores" in built.stderr) == (0, True)
        pushed = kjit("cache", "push")
        assert (pushed.returncode, "built without its plugin for stores" in pushed.stderr) == (1, True)
    finally:
        kjit("daemon", "stop")


@on("redis")
def test_wrong_settings_are_named_and_cost_no_build(fleet):
    host, place = fleet.writer(), f"{HOST}:{fleet.store.port}"
    s3 = {"AWS_ENDPOINT_URL_S3": f"http://{place}", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hush"}
    cases = [
        ({"KJIT_REMOTE": "hush"}, "is not a URL"),
        ({"KJIT_REMOTE": f"ftp://:hush@{place}"}, "must start with redis://"),
        ({"KJIT_REMOTE": f"redis://:hush/hush@{place}"}, "%2F"),
        ({"KJIT_REMOTE": f"redis://{place}/hush"}, "with two numbers"),
        ({"KJIT_REMOTE": "redis://"}, "names no host"),
        ({"KJIT_REMOTE": f"http://{place}/a?hush"}, "escape"),
        ({"KJIT_REMOTE": f"http://{place}/{'a' * 2000}"}, "past the limit"),
        ({"KJIT_REMOTE": f"http://{place}", "KJIT_REMOTE_TOKEN": "hush\nX: y"}, "line end"),
        ({**s3, "KJIT_REMOTE": "s3://bucket/a=b"}, "s3://BUCKET/PREFIX"),
        ({**s3, "KJIT_REMOTE": "s3://bucket", "AWS_ACCESS_KEY_ID": None}, "set together"),
        ({"KJIT_REMOTE_TIMEOUT": "soon"}, "number of seconds"),
        ({"KJIT_REMOTE_SIGNING_KEY": "kjit-signing-key:hush"}, "No such file"),
        ({"KJIT_REMOTE_SIGNING_KEY": write(fleet.folder / "public", fleet.public_key)}, "not from `kjit cache keygen`"),
        ({"KJIT_REMOTE_TRUSTED_KEYS": f"{fleet.public_key} hush"}, "item 2"),
        ({"KJIT_REMOTE_TRUSTED_KEYS": f"{fleet.public_key} " * 65}, "limit of 64"),
        ({"KJIT_REMOTE_TRUSTED_KEYS": None, "KJIT_REMOTE_SIGNING_KEY": None}, "to download"),
    ]
    for variables, words in cases:
        message = refusal("cache", "push", **{**host.variables, **variables})
        assert words in message and "hush" not in message
    built = host.build(1, KJIT_REMOTE="redis://")
    assert (built.outcome, built.warnings) == (
        (1, "miss"),
        ["kjit: going on without the store: KJIT_REMOTE names no host"],
    )


@on("redis")
def test_a_key_file_is_private_and_survives_an_editor(fleet):
    path = fleet.folder / "key"
    text = path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "File exists" in refusal("cache", "keygen", path) and path.read_text() == text
    assert len(run("cache", "keygen", "another", cwd=fleet.folder).stdout) == 65
    (fleet.folder / "ключ").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    writer = fleet.writer(KJIT_REMOTE_SIGNING_KEY="ключ")
    writer.build(1, cwd=fleet.folder)
    writer.settle()
    assert fleet.reader().build(1).hit


@on("redis")
def test_no_library_is_opened_without_a_store_or_for_a_local_hit(fleet):
    host = fleet.writer()
    assert [host.build(1, KJIT_REMOTE=None).hit, host.build(1).hit] == [False, True]
    mapped = " ".join(region.path for region in psutil.Process(host.report("daemon", "status")["pid"]).memory_maps())
    assert not any(name in mapped for name in ("hiredis", "curl", "sodium"))
