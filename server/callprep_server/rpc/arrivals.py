"""Bound the memory of requests that are still arriving.

gRPC tells a request's size only once it holds all of it, so many large ones at once could fill
memory before any is counted. While the process is past its ceiling, those that are slow to arrive
are shed, all but the oldest. Small requests arrive at once and never are.
"""

import asyncio
import mmap
import sys
from pathlib import Path

from callprep_server.rpc.scheduling import Call, overloaded


class Arrivals:
    def __init__(self, ceiling_bytes: int) -> None:
        self._ceiling = ceiling_bytes
        self._sweeps = 0
        # The sweep after which each read began, oldest first.
        self._reading: dict[asyncio.Task[object], int] = {}
        self._resident = 0

    async def read(self, call: Call) -> object:
        """The call's next request, or `grpc.aio.EOF`. Raises `Refusal` if it is shed."""
        task = asyncio.current_task()
        assert task is not None
        self._reading[task] = self._sweeps
        try:
            return await call.read()
        except asyncio.CancelledError:
            if task in self._reading:
                raise
            raise overloaded("bytes of memory", self._resident, self._ceiling) from None
        finally:
            self._reading.pop(task, None)

    def sweep(self) -> None:
        """Call it many times a second: a read that has seen two sweeps is slow."""
        slow = [task for task, since in self._reading.items() if since < self._sweeps]
        self._sweeps += 1
        if len(slow) > 1 and (resident := _resident_bytes()) > self._ceiling:
            self._resident = resident
            for task in slow[1:]:
                del self._reading[task]
                task.cancel()


def _resident_bytes() -> int:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
