"""Who answers the proxy's adapter, and says where each provider is: this process, or a server."""

import math
from collections.abc import Callable
from functools import partial
from time import monotonic, perf_counter
from typing import Any, NoReturn, TypeVar, cast

from callprep._transport import Attempt, Replica, Steps, Transport, run_async
from callprep.errors import CallprepError
from callprep.v1 import models_pb2 as pb
from callprep_server.errors import Refusal
from callprep_server.registry import Registry, clouds
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.rpc.servicer import Reply
from callprep_server.rpc.shell import Recorder
from callprep_server.rpc.statuses import CODES
from callprep_server.service import Service

_T = TypeVar("_T")
_FRESH_SECONDS = 5.0  # How long a server's answer for a provider's base URL is reused.
_PATIENCE_SECONDS = 1.0  # How long to retry when an older answer can stand in.


def error_of(refusal: Refusal) -> CallprepError:
    return CallprepError(CODES[refusal.reason], refusal.reason, refusal.message, refusal.metadata)


class _Replica:
    def __init__(self, service: Service, scheduler: Scheduler, record: Recorder) -> None:
        self._work = service.adapt_call
        self._scheduler, self._record = scheduler, record

    async def call(self, rpc: str, payload: bytes, deadline: float) -> bytes:
        started = perf_counter()
        reply: Reply | None = None
        try:
            reply = await self._scheduler.run(self._work, payload, None, len(payload))
        finally:
            self._record(None, perf_counter() - started, reply)
        if isinstance(reply, Refusal):
            raise error_of(reply)
        return reply.payload

    def open(self, rpc: str, deadline: float) -> NoReturn:
        raise NotImplementedError("an adapter opens no stream")


class InProcess(Transport):
    """`AdaptCall` on the worker's own service, scheduled and counted as a server's calls are."""

    def __init__(self, service: Service, scheduler: Scheduler, record: Recorder) -> None:
        self._replica = _Replica(service, scheduler, record)

    def retrying(
        self, attempt: Attempt[_T], first: Replica | None = None, patience: float | None = None
    ) -> Steps[_T]:
        return attempt(self._replica, math.inf)

    def close(self) -> Steps[None]:
        yield from ()


class OwnProviders:
    def __init__(self, registry: Callable[[], Registry]) -> None:
        self._registry = registry

    async def base_url(self, name: str) -> str:
        """The provider's base URL. Empty: there is no such provider, or it has none."""
        provider = self._registry().router.providers.get(name)
        if not (provider and provider.endpoint):
            return ""
        return clouds.serving(provider.endpoint, "", "language").base_url


class ServersProviders:
    """What a server last said of each provider, which holds while it is down."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[str, tuple[str, float]] = {}

    async def base_url(self, name: str) -> str:
        """As in `OwnProviders`. Raises `CallprepError` if the server has never been able to say."""
        url, asked = self._known.get(name, ("", -math.inf))
        if monotonic() > asked + _FRESH_SECONDS:
            ask, patience = partial(_base_url, name), _PATIENCE_SECONDS if url else None
            try:
                url = await run_async(self._transport.retrying(ask, None, patience))
            except CallprepError:
                if not url:
                    raise
            self._known.pop(name, None)
            if url:
                self._known[name] = url, monotonic()
        return url


def _base_url(name: str, replica: Replica, deadline: float) -> Steps[str]:
    """Find a provider's base URL.

    No RPC describes a provider, so this resolves any name under it, or else a listed model.
    """

    def ask(rpc: str, request: Any) -> Steps[bytes]:
        try:
            return cast(bytes, (yield replica.call(rpc, request.SerializeToString(), deadline)))
        except CallprepError as error:
            if error.reason not in ("NO_SUCH_PROVIDER", "NO_SUCH_MODEL", "INVALID_FIELD"):
                raise
            return b""

    def resolve(request: pb.ResolveModelRequest) -> Steps[str]:
        model = pb.ResolveModelResponse.FromString((yield from ask("ResolveModel", request)))
        return model.base_url if model.provider == name else ""

    if url := (yield from resolve(pb.ResolveModelRequest(id=f"{name}:any/model"))):
        return url
    listed = yield from ask("ListModels", pb.ListModelsRequest(provider=name))
    for each in pb.ListModelsResponse.FromString(listed).models:
        if each.provider == name:
            return (yield from resolve(pb.ResolveModelRequest(id=each.id, kind=each.kind)))
    return ""
