"""Run one test through both clients, and against a server that misbehaves on cue."""

import asyncio
import contextlib
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from callprep import AsyncClient, AsyncConversation, Client, methods
from callprep_server.errors import Refusal
from callprep_server.registry import load
from callprep_server.rpc.statuses import fail
from callprep_server.service import Service


class Blocking:
    """An asyncio object whose methods return when they are done."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        def method(*args, **kwargs):
            result = getattr(self._target, name)(*args, **kwargs)
            if inspect.iscoroutine(result):
                return asyncio.run_coroutine_threadsafe(result, self._loop).result()
            is_async = isinstance(result, AsyncConversation) or hasattr(result, "aclose")
            return Blocking(result, self._loop) if is_async else result

        return method


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


class Clients(contextlib.ExitStack):
    """Makes clients of one class, whose methods block, and closes them."""

    def __init__(self, client_class, loop):
        super().__init__()
        self.is_async = client_class is AsyncClient
        self._class, self._loop = client_class, loop

    def blocking(self, target):
        return Blocking(target, self._loop) if self.is_async else target

    def _kept(self, client):
        client = self.blocking(client)
        self.callback(client.close)
        return client

    def connect(self, *args, **settings):
        return self._kept(self._class(*args, **settings))

    def embed(self, *args, **settings):
        return self._kept(self._class.embedded(*args, **settings))


@pytest.fixture(params=[Client, AsyncClient], ids=["sync", "async"])
def clients(request, loop):
    with Clients(request.param, loop) as made:
        yield made


@pytest.fixture
def connect(clients):
    return clients.connect


@pytest.fixture
def embed(clients):
    return clients.embed


@pytest.fixture(params=["server", "embedded"])
def either(request, connect, embed):
    """Each kind of client, with the built-in providers."""
    return embed() if request.param == "embedded" else connect(request.getfixturevalue("address"))


class Scripted:
    """The real service behind a plain gRPC server, which notes requests and acts out `faults`.

    A fault is a reason to refuse with, a status code to abort with, or "hang".
    `state` is a fault for every request, or "slow" for no history to be read in time.
    """

    def __init__(self):
        self.faults, self.requests, self.open_streams = [], [], set()
        self.metadata = []  # Of each stream.
        self.state = None
        self.registry = load(None)
        self._service = Service(lambda: self.registry)
        service, _, _ = methods.PATHS["PruneJson"][1:].partition("/")
        handlers = {
            "PruneJson": self._handler(self._service.prune_json),
            "PrepareCall": self._handler(self._service.prepare_call),
            "AdaptCall": self._handler(self._adapt),
            "ResolveModel": grpc.unary_unary_rpc_method_handler(self._resolve),
            "PruneStream": grpc.stream_stream_rpc_method_handler(self._prune_stream),
            "PrepareStream": grpc.stream_stream_rpc_method_handler(self._prepare_stream),
        }
        self.server = grpc.server(
            ThreadPoolExecutor(64), [grpc.method_handlers_generic_handler(service, handlers)]
        )
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def kill(self):
        """Be down, and forget all that adapters' calls have left."""
        self.state, self._service = grpc.StatusCode.UNAVAILABLE, Service(lambda: self.registry)

    def _adapt(self, request):
        is_slow = self.state == "slow"
        return (self._service.adapt_call_in_haste if is_slow else self._service.adapt_call)(request)

    def _answer(self, method, request, context):
        self.requests += filter(None, [request]) if self.state else [request]
        fault = self.faults.pop(0) if self.faults else None if self.state == "slow" else self.state
        if fault == "hang":
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait()
        elif isinstance(fault, grpc.StatusCode):
            context.abort(fault, "scripted")
        try:
            if fault:
                raise Refusal(fault if fault != "hang" else "INTERNAL", "scripted")
            return method(request).payload
        except Refusal as refusal:
            fail(context, refusal)
            return b""

    def _handler(self, method):
        return grpc.unary_unary_rpc_method_handler(functools.partial(self._answer, method))

    def _resolve(self, request, context):
        # A client's probe takes none of `faults`, and is not noted.
        if not request and self.state in (None, "slow"):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no id")
        return self._answer(self._service.resolve_model, request, context)

    def _prune_stream(self, requests, context):
        return self._stream(self._service.open_stream(), requests, context)

    def _prepare_stream(self, requests, context):
        return self._stream(self._service.open_prepare_stream(), requests, context)

    def _stream(self, stream, requests, context):
        self.metadata.append(context.invocation_metadata())
        self.open_streams.add(id(stream))
        context.add_callback(lambda: self.open_streams.discard(id(stream)))
        for request in requests:
            if not (answer := self._answer(stream.exchange, request, context)):
                return
            yield answer


@pytest.fixture
def scripted():
    scripted = Scripted()
    yield scripted
    scripted.server.stop(None).wait()
