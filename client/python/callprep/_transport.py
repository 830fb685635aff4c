"""Send a request to the next replica, and try again while a failure may pass.

The client's logic is written once, as generators of `Steps`. A step yields what a gRPC call or a
sleep returned: a value under the blocking API, an awaitable under asyncio. `Client` and
`AsyncClient` send the outcome back in.
"""

import functools
import itertools
import random
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from callprep import methods
from callprep._connection import MAX_REQUEST_BYTES, Connection
from callprep.errors import CallprepError, failure, from_rpc, invalid

_T = TypeVar("_T")
Steps = Generator[Any, Any, _T]

_FIRST_PAUSE = 0.025
_LONGEST_PAUSE = 0.5


class Replica(NamedTuple):
    """One address's channel, with its RPCs by name. They take and give bytes."""

    channel: Any
    rpcs: dict[str, Any]


class Stream(Protocol):
    """An open `PruneStream`. It ends when it is closed or dropped."""

    def exchange(self, payload: bytes, deadline: float) -> Any:
        """A step whose outcome is the answer's bytes."""

    @property
    def close(self) -> Callable[[], object]: ...


def stream_ended() -> CallprepError:
    """The error for a stream that ended with no status to say why."""
    return failure("UNAVAILABLE", "the server ended the stream", "STREAM_CLOSED")


def too_late() -> CallprepError:
    """The error for an exchange past its deadline."""
    return failure("DEADLINE_EXCEEDED", "the server did not answer in time")


def serialize(request: Message) -> bytes:
    """The request's bytes, unless the server would refuse that many."""
    payload = request.SerializeToString()
    if len(payload) > MAX_REQUEST_BYTES:
        raise failure(
            "INVALID_ARGUMENT",
            f"too many request bytes: {len(payload):,}, and the limit is {MAX_REQUEST_BYTES:,}",
            "LIMIT_EXCEEDED",
            what="request bytes",
            value=str(len(payload)),
            limit=str(MAX_REQUEST_BYTES),
        )
    return payload


def _may_pass(error: CallprepError) -> bool:
    if error.reason in ("INTERNAL", "UNKNOWN"):
        # gRPC's words for a reset by a proxy or a dying server, which is no fault in the service.
        return "RST_STREAM" in error.message or "Stream removed" in error.message
    # The client never cancels a call that it waits for, so CANCELLED is a server going down.
    return error.reason in ("UNAVAILABLE", "STREAM_CLOSED", "OVERLOADED", "CANCELLED")


class Transport:
    """The channels of one client. They open on first use, which asyncio needs inside its loop."""

    def __init__(
        self,
        connection: Connection,
        api: Any,
        sleep: Callable[[float], Any],
        stream: Callable[[Connection, Replica, float], Stream],
    ) -> None:
        self.connection = connection
        self.open_stream = functools.partial(stream, connection)
        self._api = api
        self._sleep = sleep
        self._replicas: dict[int, Replica] = {}
        self._turns = itertools.count(random.randrange(len(connection.addresses)))
        self._closed = False

    def _replica(self, turn: int) -> Replica:
        index = turn % len(self.connection.addresses)
        if replica := self._replicas.get(index):
            return replica
        channel = self.connection.open(self._api, self.connection.addresses[index])
        rpcs = {
            name: (channel.stream_stream if name == methods.STREAM else channel.unary_unary)(path)
            for name, path in methods.PATHS.items()
        }
        return self._replicas.setdefault(index, Replica(channel, rpcs))

    def retrying(self, attempt: Callable[[Replica, float], Steps[_T]]) -> Steps[_T]:
        """Run `attempt(replica, deadline)` on each replica in turn, pausing between rounds."""
        deadline = time.monotonic() + self.connection.timeout
        give_up = deadline
        first = next(self._turns)
        pause = _FIRST_PAUSE
        tries = 0
        while not self._closed:
            try:
                return (yield from attempt(self._replica(first + tries), deadline))
            except grpc.RpcError as caught:
                error = from_rpc(caught)
            except CallprepError as caught:
                error = caught
            now = time.monotonic()
            give_up = min(give_up, now + self.connection.retry_for)
            if not _may_pass(error) or now >= deadline:
                raise error
            tries += 1
            if tries % len(self.connection.addresses) or (
                tries == 1 and error.reason == "STREAM_CLOSED"
            ):
                continue
            if now + pause >= give_up:
                raise error
            yield self._sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise failure("CANCELLED", "the client is closed")

    def call(self, rpc: str, request: Message) -> Steps[Any]:
        """Make a unary call."""
        if rpc not in methods.PATHS or rpc == methods.STREAM:
            raise invalid("rpc", f"{rpc!r} is not a unary RPC of the service")
        payload = serialize(request)

        def attempt(replica: Replica, deadline: float) -> Steps[bytes]:
            left = deadline - time.monotonic()
            answer: bytes = yield replica.rpcs[rpc](
                payload, timeout=left, metadata=self.connection.metadata
            )
            return answer

        return methods.response_type(rpc).FromString((yield from self.retrying(attempt)))

    def close(self) -> Steps[None]:
        """Close the channels, which ends every stream."""
        self._closed = True
        while self._replicas:
            yield self._replicas.popitem()[1].channel.close()
