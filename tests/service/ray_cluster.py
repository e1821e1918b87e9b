"""Runs examples/ray_evaluation.py on two Ray nodes that share only a Redis store, and prints what each one did.

It must be started in a network namespace of its own, as Ray has no setting that keeps all its ports on loopback.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from fleet_support import Fleet
from stores import HOST, Redis
from support import ROOT

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def main(folder):
    assert "lo" in dict(socket.if_nameindex()).values() and not Path("/proc/net/route").read_text().splitlines()[1:]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # Without this file Ray asks the clouds' metadata services where it runs, even with its statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(HOME=str(folder), RAY_TMPDIR=str(folder), RAY_USAGE_STATS_ENABLED="0")
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # on any system, this makes its address loopback
    from ray.cluster_utils import Cluster

    with Redis(folder) as store:
        fleet, cluster = Fleet(store, folder), Cluster()
        builder, judge = fleet.writer(), fleet.reader()
        try:
            # The judge's GPU is only Ray's count of one: the kernels run on the cpu backend.
            for host, resources in ((judge, {"num_cpus": 0, "num_gpus": 1}), (builder, {"num_cpus": 2})):
                os.environ.update(host.variables)
                cluster.add_node(**resources, node_ip_address=HOST, include_dashboard=False)
            example = [sys.executable, ROOT / "examples/ray_evaluation.py", "cpu"]
            output = subprocess.check_output(example, env={**os.environ, "RAY_ADDRESS": cluster.address}, text=True)
            statistics = [host.settle().report("cache", "stats") for host in (builder, judge)]
            print(json.dumps([output.splitlines(), *statistics]))
        finally:
            cluster.shutdown()
            for host in fleet.hosts:
                host.run("daemon", "stop")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
