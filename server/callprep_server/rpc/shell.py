"""The asynchronous shell around the servicer: authenticate, receive, schedule, record.

Unary methods are registered as taking a stream, which is the same on the wire and costs no more.
It lets a handler refuse a call before its request is received, so a stranger cannot fill memory.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic, perf_counter

import grpc

from callprep_server.errors import Refusal
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.credentials import Tokens
from callprep_server.rpc.scheduling import Scheduler
from callprep_server.rpc.servicer import Reply, Work, attempt
from callprep_server.rpc.statuses import GrpcCall, Rpc, as_refusal, end, fail
from callprep_server.rpc.streams import Lease, StreamHandler, Streams

# Told of each call or exchange: its seconds, and its reply or None if the caller gave up. The
# proxy's own calls have no `Rpc`.
Recorder = Callable[[Rpc | None, float, Reply | None], None]
# Answers one call. Raises `TimeoutError` if its deadline passes first.
Unary = Callable[[Rpc], Awaitable[Reply]]

# A stream's memory is divided by this to give its weight in scheduling. An exchange may go over the
# stored outline again, at about an eighth of the cost of reading its text, and that text is about a
# quarter of the memory that a stream holds.
_HISTORY_DISCOUNT = 32
_LASTING_SECONDS = 60.0  # How long work may go on for a caller who has left.
_HASTE_SECONDS = 0.25  # Set aside from a call's time, for a hasty answer to be made and to arrive.
_TOO_LATE = (grpc.StatusCode.DEADLINE_EXCEEDED, "the call's deadline has passed")


class Shell:
    def __init__(
        self, tokens: Tokens | None, arrivals: Arrivals, scheduler: Scheduler, streams: Streams
    ) -> None:
        self._tokens = tokens
        self._arrivals = arrivals
        self._scheduler = scheduler
        self._streams = streams
        self._lasting: set[asyncio.Future[Reply]] = set()  # A loop holds its tasks only weakly.
        self.turned_away = 0

    def _admit(self, call: Rpc) -> None:
        if self._tokens:
            self._tokens.check(call.invocation_metadata())
        if self._streams.draining:
            self.turned_away += 1
            raise Refusal("STREAM_CLOSED", "the server is shutting down; try again")

    def unary(self, work: Work, record: Recorder, in_haste: Work | None = None) -> Unary:
        """A unary RPC's handler. With `in_haste`, work outlasts its call: see `_outlasting`."""
        admit, read, run = self._admit, self._arrivals.read, self._scheduler.run

        async def handle(call: Rpc) -> Reply:
            started = perf_counter()
            reply: Reply | None = None
            try:
                admit(call)
                if not isinstance(request := await read(call), bytes):
                    raise Refusal("MALFORMED", "the call has no request", field="request")
                if in_haste:
                    reply = await self._outlasting(work, in_haste, request, call)
                else:
                    reply = await run(work, request, _deadline_of(call), len(request))
            except Refusal as refusal:
                reply = as_refusal(refusal)
            finally:
                record(call, perf_counter() - started, reply)
            return reply

        return handle

    async def _outlasting(self, work: Work, in_haste: Work, request: bytes, call: Rpc) -> Reply:
        """Let work go on after its caller has left, since the conversation's next call profits.

        A caller whose deadline is near gets the answer `in_haste`, and so knows the server is up.
        """
        if (seconds := call.time_remaining()) == 0:
            raise TimeoutError
        running = self._scheduler.run(work, request, monotonic() + _LASTING_SECONDS, len(request))
        if seconds is None:
            return await running
        task = asyncio.ensure_future(running)
        self._lasting.add(task)
        task.add_done_callback(self._lasting.discard)
        await asyncio.wait([task], timeout=seconds - min(seconds / 2, _HASTE_SECONDS))
        return task.result() if task.done() else attempt(in_haste, request, _deadline_of(call))

    def grpc_unary(
        self, work: Work, record: Recorder, in_haste: Work | None = None
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        answer = self.unary(work, record, in_haste)

        async def handle(_: object, call: GrpcCall) -> bytes:
            try:
                reply = await answer(call)
            except TimeoutError:
                await call.abort(*_TOO_LATE)
            if isinstance(reply, Refusal):
                await end(call, fail(call, reply))
                return b""
            return reply.payload

        return grpc.stream_unary_rpc_method_handler(handle)

    def stream(
        self, begin: Callable[[], StreamHandler], record: Recorder
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def handle(_: object, call: GrpcCall) -> None:
            try:
                self._admit(call)
                # Headers go now, not with the first answer: gRPC cannot end a stream while they are
                # unsent.
                await call.send_initial_metadata(())
                self._streams.open(lease := Lease(call, begin()))
                try:
                    await self._converse(lease, record)
                finally:
                    self._streams.close(lease)
            except Refusal as refusal:
                record(call, 0.0, fail(call, refusal))
            except TimeoutError:
                await call.abort(*_TOO_LATE)

        return grpc.stream_stream_rpc_method_handler(handle)

    async def _converse(self, lease: Lease, record: Recorder) -> None:
        call, tokens, streams = lease.call, self._tokens, self._streams
        checked = None
        # Only the first request is expected at once; a later read that lasts is an idle caller.
        request = await self._arrivals.read(call)
        while isinstance(request, bytes):
            started = perf_counter()
            session = streams.work(lease)
            if tokens and tokens.reloads != checked:
                checked = tokens.reloads
                tokens.check(call.invocation_metadata())
            weight = len(request) + session.size // _HISTORY_DISCOUNT
            reply: Reply | None = None
            try:
                reply = await self._scheduler.run(
                    session.exchange, request, _deadline_of(call), weight
                )
            finally:
                record(call, perf_counter() - started, reply)
            if isinstance(reply, Refusal):
                fail(call, reply)
                return
            del request, session
            streams.wait(lease)
            await call.write(reply.payload)
            del reply
            streams.check(lease)
            request = await call.read()
        lease.session()  # Raises if the read ended because the server closed the stream.


def _deadline_of(call: Rpc) -> float | None:
    seconds = call.time_remaining()
    return None if seconds is None else monotonic() + seconds
