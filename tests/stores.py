"""Real servers for a fleet's cache, on loopback alone. `make stores` installs them."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from support import ROOT

INSTALLED = ROOT / "build/stores"
HOST = "127.0.0.1"
BINARY = {"Content-Type": "application/octet-stream"}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NotInstalled(Exception):
    pass


def program(name):
    folders = [INSTALLED / "conda/bin", INSTALLED / "nginx/usr/sbin", os.environ["PATH"]]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    raise NotInstalled(f"{name} is not installed: run `make stores`, which needs Debian and micromamba")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Server:
    """Has variables(), which lead kjit to it, and reaches its objects behind kjit's back: names, get, put, remove."""

    secret = "open-sesame"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port, *self.other_ports = free_ports(8)

    def __enter__(self):
        with (self.folder / "log").open("a") as log:
            home = {"HOME": str(self.folder)}
            self.process = subprocess.Popen(self.command(), cwd=self.folder, env=home, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                self.check_ready()
                return self
            time.sleep(0.05)
        self.__exit__()
        raise RuntimeError((self.folder / "log").read_text()[-3000:])

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def check_ready(self):
        socket.create_connection((HOST, self.port)).close()

    def make_certificate(self):
        """For TLS on `tls_port`."""
        self.certificate, self.tls_port = self.folder / "certificate.pem", self.other_ports[0]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", self.folder / "key.pem"]
        subject = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}", "-out", self.certificate]
        subprocess.run([program("openssl"), "req", "-x509", *key, *subject], check=True, capture_output=True)

    def clear(self):
        for name in self.names():
            self.remove(name)

    def only(self, suffix):
        [name] = [name for name in self.names() if name.endswith(suffix)]
        return name


class Redis(Server):
    def command(self):
        self.make_certificate()
        address = ["--bind", HOST, "--port", str(self.port), "--tls-port", str(self.tls_port)]
        tls = ["--tls-cert-file", self.certificate, "--tls-key-file", "key.pem", "--tls-auth-clients", "no"]
        return [program("redis-server"), *address, *tls, "--save", "", "--requirepass", self.secret]

    def secure_variables(self):
        url = f"rediss://:{self.secret}@{HOST}:{self.tls_port}"
        return {"KJIT_REMOTE": url, "SSL_CERT_FILE": str(self.certificate)}

    def variables(self, port=None):
        return {"KJIT_REMOTE": f"redis://:{self.secret}@{HOST}:{port or self.port}"}

    def call(self, *words, data=None):
        """`data` is a last argument."""
        command = [program("redis-cli"), "-h", HOST, "-p", str(self.port), *([] if data is None else ["-x"]), *words]
        done = subprocess.run(command, input=data, env={"REDISCLI_AUTH": self.secret}, capture_output=True, check=True)
        return done.stdout.removesuffix(b"\n")

    def names(self):
        return [key.removeprefix("kjit:") for key in self.call("KEYS", "*").decode().split()]

    def get(self, name):
        return self.call("GET", f"kjit:{name}")

    def put(self, name, data):
        self.call("SET", f"kjit:{name}", data=data)

    def remove(self, name):
        self.call("DEL", f"kjit:{name}")


class Nginx(Server):
    def command(self):
        nginx, self.objects = program("nginx"), self.folder / "cache"
        self.objects.mkdir(exist_ok=True)
        self.make_certificate()
        (self.folder / "users").write_text(f"fleet:{{PLAIN}}{self.secret}\n")
        temporary = "".join(f"{use}_temp_path tmp;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; user {getpass.getuser()}; pid pid; error_log stderr; events {{}}
            http {{
                {temporary} access_log access.log; root .; dav_methods PUT; client_max_body_size 300m;
                ssl_certificate certificate.pem; ssl_certificate_key key.pem;
                server {{
                    listen {HOST}:{self.port}; listen {HOST}:{self.tls_port} ssl;
                    location /cache/ {{ auth_basic fleet; auth_basic_user_file users; }}
                    location /token/ {{ if ($http_authorization != "Bearer {self.secret}") {{ return 401; }} }}
                    location /moved/ {{ return 307 /elsewhere/; }}
                }}
            }}""")
        return [nginx, "-p", f"{self.folder}/", "-c", "nginx.conf", "-e", "stderr"]

    def variables(self, port=None):
        return {"KJIT_REMOTE": f"http://fleet:{self.secret}@{HOST}:{port or self.port}/cache"}

    def names(self):
        return [path.name for path in self.objects.iterdir()]

    def get(self, name):
        return (self.objects / name).read_bytes()

    def put(self, name, data):
        (self.objects / name).write_bytes(data)

    def remove(self, name):
        (self.objects / name).unlink()


class Seaweed(Server):
    """SeaweedFS's S3 gateway, which checks signatures. Its filer gives plain access to the same objects."""

    keeper = "keeper"  # it removes a folder that is empty

    def command(self):
        credentials = [{"accessKey": "fleet", "secretKey": self.secret}]
        identity = {"name": "fleet", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        stranger = {"name": "anonymous", "actions": ["Write:ready"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity, stranger]}))
        names = [f"{part}.port{kind}" for part in ("s3", "filer", "master", "volume") for kind in ("", ".grpc")]
        ports = dict(zip(names, [self.port, *self.other_ports], strict=True))
        self.filer = f"http://{HOST}:{ports['filer.port']}/buckets/kernels/fleet/"
        options = {
            **ports,
            "ip": HOST,
            "ip.bind": HOST,
            "dir": ".",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 512,
            "volume.minFreeSpace": "0",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
        }
        return [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]

    def __exit__(self, *_):
        super().__exit__()
        for port in self.other_ports:  # no option moves these
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()

    def check_ready(self):
        """A bucket's first write, and the gateway's, take seconds. Only the bucket "ready" takes unsigned ones."""
        self.put(self.keeper, b"x")
        for url in (self.filer.replace("kernels/fleet/", "ready/a"), f"http://{HOST}:{self.port}/ready/b"):
            DIRECT.open(urllib.request.Request(url, b"x", BINARY, method="PUT"), timeout=60).close()

    def variables(self, port=None):
        return {
            "KJIT_REMOTE": "s3://kernels/fleet",
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port or self.port}",
            "AWS_ENDPOINT_URL_S3": "",
            "AWS_ACCESS_KEY_ID": "fleet",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
        }

    def ask(self, method, name, data=None):
        headers = {"Accept": "application/json", **BINARY}
        with DIRECT.open(urllib.request.Request(self.filer + name, data, headers, method=method), timeout=30) as reply:
            return reply.read()

    def names(self):
        names = [Path(item["FullPath"]).name for item in json.loads(self.ask("GET", "?limit=100000"))["Entries"]]
        return [name for name in names if name != self.keeper]

    def get(self, name):
        return self.ask("GET", name)

    def put(self, name, data):
        self.ask("PUT", name, data)

    def remove(self, name):
        self.ask("DELETE", name)


SERVERS = {"redis": Redis, "http": Nginx, "s3": Seaweed}
