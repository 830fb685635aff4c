"""The one exception that the client raises. gRPC is imported only when one is made."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import grpc


class CallprepError(Exception):
    """A call that failed, at the server, on the way or before it was sent.

    `reason` is a name from `errors.proto`, which also lists the keys of `metadata`. A failure on
    the way has no such reason, and has the name of its `code` there, such as `DEADLINE_EXCEEDED`.
    """

    def __init__(
        self,
        code: "grpc.StatusCode | str",
        reason: str,
        message: str,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        import grpc

        super().__init__(code, reason, message, metadata)
        self.code = grpc.StatusCode[code] if isinstance(code, str) else code
        self.reason = reason
        self.message = message
        self.metadata = dict(metadata or {})

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})"


def failure(code: str, message: str, reason: str = "", **metadata: str) -> CallprepError:
    """An error of the client's own, by the name of its status code."""
    return CallprepError(code, reason or code, message, metadata)


def invalid(field: str, problem: str) -> CallprepError:
    """A bad argument, as the server would report it."""
    return failure("INVALID_ARGUMENT", f"{field}: {problem}", "INVALID_FIELD", field=field)


def client_closed() -> CallprepError:
    """The error for a call on a client that has been closed."""
    return failure("CANCELLED", "the client is closed")


def stream_ended() -> CallprepError:
    """The error for a stream that ended with no status to say why."""
    return failure("UNAVAILABLE", "the server ended the stream", "STREAM_CLOSED")


def too_late() -> CallprepError:
    """The error for an exchange past its deadline."""
    return failure("DEADLINE_EXCEEDED", "the server did not answer in time")


def from_rpc(error: Any) -> CallprepError:
    """Read a `grpc.RpcError`, from either of gRPC's two APIs."""
    from google.rpc import error_details_pb2, status_pb2

    info = error_details_pb2.ErrorInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
    code = error.code()
    return CallprepError(code, info.reason or code.name, error.details() or "", dict(info.metadata))
