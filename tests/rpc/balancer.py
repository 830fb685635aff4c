"""Run HAProxy with the shipped config in front of two replicas."""

import contextlib
import os
import shutil
import socket
import subprocess

import grpc

from tests.rpc.calls import connect
from tests.support.data import ROOT


@contextlib.contextmanager
def balancing(first, second):
    """Give the balancer's address."""
    haproxy = shutil.which("haproxy", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    assert haproxy, "this needs HAProxy, such as Debian's package haproxy"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [haproxy, "-q", "-db", "-f", ROOT / "deploy" / "haproxy.cfg"],
            env={"BALANCER": f"fd@{listener.fileno()}", "REPLICA_1": first, "REPLICA_2": second},
            pass_fds=[listener.fileno()],
        )
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    try:
        with connect(address) as channel:
            grpc.channel_ready_future(channel).result(10)
        yield address
    finally:
        process.kill()
        process.wait()
