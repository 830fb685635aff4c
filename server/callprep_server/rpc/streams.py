"""Keep a worker's open streams within their limits on idle time and memory, and end them to drain.

A stream is only ever ended while it waits for its caller, never in the middle of an exchange. Its
caller holds the whole history, and loses nothing by starting a new one.
"""

import asyncio
from dataclasses import dataclass
from time import monotonic

from callprep_server.errors import Refusal
from callprep_server.rpc.scheduling import MIN_BYTES


@dataclass(eq=False, slots=True)
class Lease:
    """One stream's place. It is taken away by setting `ended` and cancelling the task."""

    task: asyncio.Task[object]
    size: int = 0
    ended: Refusal | None = None


class Streams:
    def __init__(self, max_bytes: int, idle_seconds: float) -> None:
        self.count = 0
        self.size = 0
        self._max_bytes = max_bytes
        self._idle_seconds = idle_seconds
        self._draining = False
        # Since when each has been waiting for its caller, longest first.
        self._waiting: dict[Lease, float] = {}

    def open(self) -> Lease:
        task = asyncio.current_task()
        assert task is not None
        self.count += 1
        return Lease(task)

    def close(self, lease: Lease) -> None:
        self._waiting.pop(lease, None)
        self.count -= 1
        self.size -= lease.size

    def wait(self, lease: Lease, received: int) -> None:
        """The stream holds `received` bytes and turns to its caller. Others may make room."""
        size = max(received, MIN_BYTES)
        self.size += size - lease.size
        lease.size = size
        while self.size > self._max_bytes and self._waiting:
            self._end(next(iter(self._waiting)), "the server needed its memory for other streams")
        self._waiting[lease] = monotonic()

    def work(self, lease: Lease) -> None:
        """The stream has a request to answer."""
        del self._waiting[lease]

    def drain(self) -> None:
        """From now on, every stream ends as soon as it waits."""
        self._draining = True

    def sweep(self) -> None:
        """End the streams that have waited too long. Call it several times a second."""
        if self._draining:
            patience, why = 0.05, "the server is shutting down"
        else:
            patience, why = self._idle_seconds, f"it was idle for {self._idle_seconds:g} s"
        cutoff = monotonic() - patience
        while self._waiting and self._waiting[lease := next(iter(self._waiting))] <= cutoff:
            self._end(lease, why)

    def check_open(self) -> None:
        if self._draining:
            raise _closed("the server is shutting down")

    def _end(self, lease: Lease, why: str) -> None:
        del self._waiting[lease]
        self.size -= lease.size
        lease.size = 0
        lease.ended = _closed(why)
        lease.task.cancel()


def _closed(why: str) -> Refusal:
    return Refusal("STREAM_CLOSED", f"the stream was closed because {why}; start a new one")
