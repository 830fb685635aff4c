"""Call a server with bare gRPC, so that no client's retries or checks hide what it does."""

import json
import os
import queue
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from callprep.errors import from_rpc
from callprep.v1 import models_pb2, pruning_pb2
from tests.support.serving import CALLPREP, eventually, serving

MIB = 1024 * 1024
SERVICE = "/callprep.v1.CallprepService/"
REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
METRICS = ("--metrics-listen", "127.0.0.1:0")
RIGGED = (sys.executable, str(Path(__file__).with_name("rigged.py")))

PRUNE = pruning_pb2.PruneJsonRequest(
    json=json.dumps([{"role": "user", "content": "Hello"}]), format="FORMAT_AI_SDK"
).SerializeToString()
START = pruning_pb2.PruneStreamRequest(start={"options": {}}).SerializeToString()


def rigged(*cli_args, **keywords):
    """A server that obeys the orders in rigged.py."""
    return serving(*cli_args, command=RIGGED, **keywords)


def failed_start(*cli_args):
    """The message of a server that must not start."""
    done = subprocess.run(
        [CALLPREP, "serve", *map(str, cli_args)],
        env=os.environ | {"CALLPREP_LISTEN": "127.0.0.1:0"},
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def connect(address, credentials=None):
    """A channel with a connection of its own."""
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", -1),
    ]
    if credentials:
        return grpc.secure_channel(address, credentials, options)
    return grpc.insecure_channel(address, options)


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def call(channel, method, request, timeout=30, **keywords):
    return channel.unary_unary(SERVICE + method)(request, timeout=timeout, **keywords)


def begin(channel, request, timeout=30):
    """A `PruneJson` call in the background."""
    return channel.unary_unary(SERVICE + "PruneJson").future(request, timeout=timeout)


def resolve(channel, model_id):
    request = models_pb2.ResolveModelRequest(id=model_id).SerializeToString()
    return models_pb2.ResolveModelResponse.FromString(call(channel, "ResolveModel", request))


def health(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    status = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30).status
    return health_pb2.HealthCheckResponse.ServingStatus.Name(status)


def refusal(function, *args, **keywords):
    """The `CallprepError` of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        function(*args, **keywords)
    return from_rpc(caught.value)


def aliasing(model_id):
    """A config in which `team:fast` means this OpenAI model."""
    return f"providers:\n  team:\n    languageModels:\n      fast: openai:{model_id}\n"


def replace(path, content):
    """Change a file in one step."""
    draft = path.with_name("draft")
    draft.write_bytes(content if isinstance(content, bytes) else content.encode())
    draft.replace(path)


class Hold:
    """A large request that a rigged server works on until it is released."""

    def __init__(self, path, size=MIB):
        self._path = path
        self.request = f"!hold {path}".encode().ljust(size, b"\0")

    def started(self):
        return Path(f"{self._path}.started").exists()

    def occupy(self, channel):
        future = begin(channel, self.request)
        eventually(self.started)
        return future

    def release(self):
        self._path.touch()


class Stream:
    def __init__(self, channel, path=SERVICE + "PruneStream", **keywords):
        self._requests = queue.SimpleQueue()
        self.call = channel.stream_stream(path)(
            iter(self._requests.get, None), timeout=60, **keywords
        )
        self.call.add_callback(self.close)

    def send(self, request):
        self._requests.put(request)

    def receive(self):
        return next(self.call)

    def exchange(self, request):
        self.send(request)
        return self.receive()

    def close(self):
        self._requests.put(None)
