"""Keep a worker's open streams within their limits on idle time and memory, and end them to drain.

A stream is only ever ended while it waits for its caller, never in the middle of an exchange. Its
caller holds the whole history, and loses nothing by starting a new one.
"""

from time import monotonic
from typing import Protocol

from callprep_server.errors import Refusal
from callprep_server.rpc.scheduling import MIN_BYTES
from callprep_server.rpc.statuses import GrpcCall, interrupt
from callprep_server.service import Answer

_DRAINING = "the server is shutting down"


class StreamHandler(Protocol):
    @property
    def size(self) -> int: ...
    def exchange(self, request: bytes, /) -> Answer: ...


class Lease:
    """One stream. Ending it frees its session, even if its handler is stuck in a write."""

    def __init__(self, call: GrpcCall, session: StreamHandler) -> None:
        self.call = call
        self.size = 0
        self.state: StreamHandler | str = session  # The handler or, once ended, the reason why.

    def session(self) -> StreamHandler:
        """Raises `Refusal` if the stream has been ended."""
        if isinstance(self.state, str):
            raise _closed(self.state)
        return self.state


class Streams:
    def __init__(self, max_bytes: int, idle_seconds: float) -> None:
        self.draining = False
        self.count = 0
        self.size = 0
        self._max_bytes = max_bytes
        self._idle_seconds = idle_seconds
        # Since when each has been waiting for its caller, longest first.
        self._waiting: dict[Lease, float] = {}

    def open(self, lease: Lease) -> None:
        self.count += 1
        self.wait(lease)

    def close(self, lease: Lease) -> None:
        self.count -= 1
        self._release(lease, "it is over")

    def wait(self, lease: Lease) -> None:
        """Note that the stream waits for its caller. Past the memory limit, end idle ones."""
        size = max(lease.session().size, MIN_BYTES)
        self.size += size - lease.size
        lease.size = size
        while self.size > self._max_bytes and self._waiting:
            self._end(next(iter(self._waiting)), "the server needed its memory for other streams")
        self._waiting[lease] = monotonic()

    def work(self, lease: Lease) -> StreamHandler:
        """The stream has a request to answer. Raises `Refusal` if it came too late."""
        self._waiting.pop(lease, None)
        return lease.session()

    def check(self, lease: Lease) -> None:
        """Raise `Refusal` if the stream may not go on."""
        lease.session()
        if self.draining:
            raise _closed(_DRAINING)

    def sweep(self) -> None:
        """End the streams that have waited too long. Call it many times a second."""
        if self.draining:
            patience, why = 0.0, _DRAINING
        else:
            patience, why = self._idle_seconds, f"it was idle for {self._idle_seconds:g} s"
        cutoff = monotonic() - patience
        while self._waiting and self._waiting[lease := next(iter(self._waiting))] <= cutoff:
            self._end(lease, why)

    def _end(self, lease: Lease, why: str) -> None:
        self._release(lease, why)
        interrupt(lease.call, _closed(why))

    def _release(self, lease: Lease, why: str) -> None:
        self._waiting.pop(lease, None)
        self.size -= lease.size
        lease.size, lease.state = 0, why


def _closed(why: str) -> Refusal:
    return Refusal("STREAM_CLOSED", f"the stream was closed because {why}; start a new one")
