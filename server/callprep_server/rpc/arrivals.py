"""Bound the memory of requests that are still arriving.

gRPC tells a request's size only once it holds all of it, so many large ones at once could fill
memory before any is counted. While the process is past its ceiling, those that are slow to arrive
are shed, all but the oldest. Small requests arrive at once and never are.
"""

from callprep_server.rpc.memory import resident_bytes
from callprep_server.rpc.scheduling import overloaded
from callprep_server.rpc.statuses import Rpc, interrupt


class Arrivals:
    def __init__(self, ceiling_bytes: int) -> None:
        self._ceiling = ceiling_bytes
        self._resident = 0
        self._sweeps = 0
        # For each read, how many sweeps there had been when it began. The oldest is first.
        self._reading: dict[Rpc, int] = {}

    async def read(self, call: Rpc) -> object:
        """The call's next request, or `grpc.aio.EOF`. Raises `Refusal` if it is shed."""
        self._reading[call] = self._sweeps
        try:
            request = await call.read()
        finally:
            shed = self._reading.pop(call, None) is None
        if shed:
            raise overloaded("bytes of memory", self._resident, self._ceiling)
        return request

    def sweep(self) -> None:
        """Shed slow reads if memory is past the ceiling. Call it many times a second.

        A read that has seen two sweeps is slow.
        """
        slow = [call for call, since in self._reading.items() if since < self._sweeps]
        self._sweeps += 1
        if len(slow) > 1 and (resident := resident_bytes()) > self._ceiling:
            self._resident = resident
            for call in slow[1:]:
                del self._reading[call]
                interrupt(call, overloaded("bytes of memory", resident, self._ceiling))
