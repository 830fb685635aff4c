"""The standard health and reflection services, in forms that do not hold up a drain."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2

from callprep.v1 import service_pb2
from callprep_server.errors import Refusal
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.servicer import SERVICE_NAME
from callprep_server.rpc.statuses import GrpcCall, end, fail
from callprep_server.service import Answer

# The two versions have the same messages.
REFLECTION_NAMES = ("grpc.reflection.v1.ServerReflection", reflection.SERVICE_NAME)

_HEALTH_NAME = "grpc.health.v1.Health"
_SERVING, _NOT_SERVING, _UNKNOWN = (
    HealthCheckResponse(status=status).SerializeToString()
    for status in ("SERVING", "NOT_SERVING", "SERVICE_UNKNOWN")
)

_M = TypeVar("_M", bound=Message)


def _parse(kind: type[_M], request: bytes) -> _M:
    try:
        return kind.FromString(request)
    except DecodeError:
        raise Refusal("MALFORMED", "the request is no protobuf", field="request") from None


class Health:
    """The health service. Unlike the library's, it ends its watches and keeps nothing per name."""

    def __init__(self, arrivals: Arrivals) -> None:
        self._arrivals = arrivals
        self.draining = asyncio.Event()

    def add_to(self, server: grpc.aio.Server) -> None:
        # A registered method has its own queue in gRPC, so a flood of calls is not ahead of it.
        server.add_registered_method_handlers(
            _HEALTH_NAME,
            {
                "Check": grpc.stream_unary_rpc_method_handler(self._check),
                "Watch": grpc.stream_stream_rpc_method_handler(self._watch),
            },
        )

    async def _status(self, call: GrpcCall) -> bytes:
        try:
            request = await self._arrivals.read(call)
            # No request is taken as an empty one: HAProxy's checks cannot send a zero byte.
            service = isinstance(request, bytes) and _parse(HealthCheckRequest, request).service
        except Refusal as refusal:
            await end(call, fail(call, refusal))
            return b""
        if service and service != SERVICE_NAME:
            return _UNKNOWN
        return _NOT_SERVING if self.draining.is_set() else _SERVING

    async def _check(self, _: object, call: GrpcCall) -> bytes:
        if (status := await self._status(call)) is _UNKNOWN:
            await call.abort(grpc.StatusCode.NOT_FOUND, "no such service")
        return status

    async def _watch(self, _: object, call: GrpcCall) -> AsyncIterator[bytes]:
        if status := await self._status(call):
            yield status
            await self.draining.wait()
            if status is _SERVING:
                yield _NOT_SERVING


class Reflection:
    """Reflection as a conversation, so that it has the authentication and limits of any stream."""

    size = 0

    def __init__(self) -> None:
        own = service_pb2.DESCRIPTOR.services_by_name.values()
        self._servicer = reflection.ReflectionServicer([*(s.full_name for s in own), _HEALTH_NAME])

    def exchange(self, request: bytes) -> Answer:
        requests = iter([_parse(reflection_pb2.ServerReflectionRequest, request)])
        (response,) = self._servicer.ServerReflectionInfo(requests, None)  # type: ignore[arg-type]
        return Answer(response.SerializeToString(), 0)
