"""Decide where a request's work runs, or that it does not.

Small requests run on the event loop, since a hop to a thread costs as much as they do. Larger ones
wait for a thread, and their bytes are bounded. Work is never started for a caller who has gone.
Only the event loop touches the counts, so they need no lock.
"""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic, thread_time

from callprep_server.errors import Refusal
from callprep_server.limits import MIB
from callprep_server.rpc import memory
from callprep_server.rpc.servicer import Reply, Work, attempt

# What a call or a stream counts as at least, so that a bound on bytes also bounds their number.
MIN_BYTES = 64 * 1024

# Size only hints at cost: a request that must be tokenized takes several times as long. So one of
# up to _INLINE bytes runs on the loop only if none has lately held the loop for _SLOW seconds.
_ALWAYS_INLINE = 16 * 1024
_INLINE = 256 * 1024
_SLOW = 0.002
_WARY = 1.0  # Seconds after slow work during which such requests go to a thread.

# Past this size requests take turns on one thread: they multiply in memory as they are parsed.
_HUGE = 4 * MIB


def overloaded(what: str, value: int, limit: int) -> Refusal:
    return Refusal(
        "OVERLOADED",
        f"the server is overloaded, with {value:,} {what} and a limit of {limit:,}; "
        "try again after a pause",
        what=what,
        value=str(value),
        limit=str(limit),
    )


class Scheduler:
    def __init__(self, in_flight_bytes: int) -> None:
        self.in_flight = 0
        self._limit = in_flight_bytes
        self._wary_until = 0.0
        self._large = ThreadPoolExecutor(2, "large")
        self._huge = ThreadPoolExecutor(1, "huge")

    async def run(self, work: Work, request: bytes, until: float | None, weight: int) -> Reply:
        """Run work that costs about what a request of `weight` bytes does.

        Raises `TimeoutError` once `until`, a time of `monotonic`, has passed.
        """
        if until is not None and monotonic() >= until:
            raise TimeoutError
        if weight <= _ALWAYS_INLINE:
            return attempt(work, request, until)
        if weight <= _INLINE and monotonic() > self._wary_until:
            started = thread_time()  # CPU time, since the clock also runs while other processes do.
            reply = attempt(work, request, until)
            if thread_time() - started > _SLOW:
                self._wary_until = monotonic() + _WARY
            return reply

        size = max(len(request), MIN_BYTES)
        # An idle worker takes any request, or a low limit would refuse a legal one for ever.
        if self.in_flight and self.in_flight + size > self._limit:
            return overloaded("bytes in flight", self.in_flight + size, self._limit)
        self.in_flight += size
        # The thread takes the request out of this list, so one that was given up on is freed at
        # once and not when its turn comes.
        waiting = [request]

        def in_thread() -> Reply:
            if size > _HUGE:
                memory.trim()  # gRPC made and freed two copies, which this thread cannot reuse.
            return attempt(work, waiting.pop(), until)

        job = (self._huge if weight > _HUGE else self._large).submit(in_thread)
        try:
            return await asyncio.wrap_future(job)
        finally:
            if job.cancel():
                waiting.clear()
            if job.done():
                self._release(size)
            else:
                loop = asyncio.get_running_loop()
                job.add_done_callback(lambda _: loop.call_soon_threadsafe(self._release, size))

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Count bytes as in flight that are held for a caller, such as an unsent answer."""
        self.in_flight += size
        try:
            yield
        finally:
            self._release(size)

    def _release(self, size: int) -> None:
        self.in_flight -= size
