"""Turn exceptions into statuses. This is the only place that does.

Every status carries a `google.rpc.ErrorInfo`. It is kept small, since clients replace one whose
trailers pass 8 KiB with `RESOURCE_EXHAUSTED`. An unexpected exception tells the caller nothing.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from typing import Any, Protocol

from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode, aio

from callprep_server.errors import Reason, Refusal

GrpcCall = aio.ServicerContext[bytes, bytes]

CODES: dict[Reason, StatusCode] = {
    "INVALID_FIELD": StatusCode.INVALID_ARGUMENT,
    "MALFORMED": StatusCode.INVALID_ARGUMENT,
    "WRONG_FORMAT": StatusCode.INVALID_ARGUMENT,
    "LIMIT_EXCEEDED": StatusCode.INVALID_ARGUMENT,
    "NO_SUCH_MODEL": StatusCode.NOT_FOUND,
    "NO_SUCH_PROVIDER": StatusCode.NOT_FOUND,
    "BUDGET_TOO_SMALL": StatusCode.FAILED_PRECONDITION,
    "WINDOW_UNKNOWN": StatusCode.FAILED_PRECONDITION,
    "UNAUTHENTICATED": StatusCode.UNAUTHENTICATED,
    "ORIGIN_NOT_ALLOWED": StatusCode.PERMISSION_DENIED,
    "OVERLOADED": StatusCode.RESOURCE_EXHAUSTED,
    "STREAM_CLOSED": StatusCode.UNAVAILABLE,
    "INTERNAL": StatusCode.INTERNAL,
}

# The message travels twice: percent-encoded, at up to 3 bytes for 1, and with the metadata in
# base64, at 4 for 3. So the trailers take at most 3 * 800 + 4/3 * (800 + 3200) bytes and framing.
_MESSAGE_BYTES = 800
_METADATA_BYTES = 3000

_interrupting: set[asyncio.Task[None]] = set()
_log = logging.getLogger(__name__)


class Rpc(Protocol):
    """A call by gRPC or HTTP, in the terms of `grpc.aio`."""

    def set_code(self, code: StatusCode, /) -> None: ...
    def set_details(self, details: str, /) -> None: ...
    def set_trailing_metadata(self, metadata: Any, /) -> None: ...
    def invocation_metadata(self) -> Iterable[Any] | None: ...
    def time_remaining(self) -> float | None: ...
    def details(self) -> str: ...
    def done(self) -> bool: ...
    async def read(self) -> object: ...
    async def abort(self, code: StatusCode, details: str, /) -> None: ...


def as_refusal(error: BaseException) -> Refusal:
    """What the caller is told of an error."""
    if isinstance(error, Refusal):
        # A copy, as the original's traceback would keep the whole request in memory.
        return Refusal(error.reason, error.message, **error.metadata)
    _log.error("internal error", exc_info=error)
    return Refusal("INTERNAL", "a fault in the service; the server's log says where")


def fail(context: Rpc, error: BaseException) -> Refusal:
    """Give the call the status for `error`, and return what the caller is told."""
    refusal = as_refusal(error)
    status, _ = status_of(refusal)
    context.set_code(CODES[refusal.reason])
    context.set_details(status.message)
    context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
    return refusal


def status_of(refusal: Refusal) -> tuple[status_pb2.Status, error_details_pb2.ErrorInfo]:
    """The status, and the one detail that it holds."""
    message = _cut(refusal.message, _MESSAGE_BYTES)
    info = error_details_pb2.ErrorInfo(domain="callprep", reason=refusal.reason)
    for key, value in refusal.metadata.items():
        info.metadata[key] = _cut(value, _METADATA_BYTES // len(refusal.metadata))
    status = status_pb2.Status(code=CODES[refusal.reason].value[0], message=message)
    status.details.add().Pack(info)
    return status, info


async def end(call: Rpc, refusal: Refusal) -> None:
    """Send the status that `fail` set, with no answer ahead of it, unless one has been sent."""
    if not call.done():
        with contextlib.suppress(aio.BaseError):
            await call.abort(CODES[refusal.reason], call.details())


def interrupt(call: Rpc, refusal: Refusal) -> None:
    """End a call from outside its handler, whose read then returns.

    The handler is not cancelled, since gRPC leaks a message that arrives for a cancelled read.
    """
    task = asyncio.create_task(end(call, fail(call, refusal)))
    _interrupting.add(task)
    task.add_done_callback(_interrupting.discard)


def _cut(text: str, size: int) -> str:
    encoded = text[: size + 1].encode(errors="backslashreplace")
    if len(encoded) > size:
        encoded = encoded[: size - 3] + b"..."
    return encoded.decode(errors="ignore")
