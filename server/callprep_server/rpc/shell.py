"""The asynchronous shell around the servicer: authenticate, receive, schedule, record.

Unary methods are registered as taking a stream, which is the same on the wire and costs no more.
It lets a handler refuse a call before its request is received, so a stranger cannot fill memory.
"""

import functools
from collections.abc import Awaitable, Callable
from time import perf_counter

import grpc

from callprep_server.errors import Refusal
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.credentials import Tokens
from callprep_server.rpc.servicer import Lasting, Method, Outcome, attempt
from callprep_server.rpc.statuses import Call, GrpcCall, end, fail
from callprep_server.rpc.streams import Lease, Session, Streams
from callprep_server.runtime.scheduling import Scheduler

# Told of each call or exchange: its seconds, and its outcome or None if the caller gave up.
Recorder = Callable[[Call, float, Outcome | None], None]
# Answers one call. Raises `TimeoutError` if its deadline passes first.
Unary = Callable[[Call], Awaitable[Outcome]]

# An exchange may go over the stored outline again, at about an eighth of the cost of reading its
# text. That text is about a quarter of the memory that a session holds.
_HISTORY_DISCOUNT = 32
_TOO_LATE = (grpc.StatusCode.DEADLINE_EXCEEDED, "the call's deadline has passed")


class Shell:
    def __init__(
        self, tokens: Tokens | None, arrivals: Arrivals, scheduler: Scheduler, streams: Streams
    ) -> None:
        self._tokens = tokens
        self._arrivals = arrivals
        self._scheduler = scheduler
        self._streams = streams
        self.turned_away = 0

    def _admit(self, call: Call) -> None:
        if self._tokens:
            self._tokens.check(call.invocation_metadata())
        if self._streams.draining:
            self.turned_away += 1
            raise Refusal("STREAM_CLOSED", "the server is shutting down; try again")

    def unary(self, method: Method, record: Recorder) -> Unary:
        admit, read, run = self._admit, self._arrivals.read, self._scheduler.run

        async def handle(call: Call) -> Outcome:
            started = perf_counter()
            outcome: Outcome | None = None
            try:
                admit(call)
                if not isinstance(request := await read(call), bytes):
                    raise Refusal("MALFORMED", "the call has no request", field="request")
                if isinstance(method, Lasting):
                    outcome = await method.answer(run, request, call)
                else:
                    outcome = await run(method, request, call, len(request))
            except Refusal as refusal:
                outcome = fail(call, refusal)
            finally:
                record(call, perf_counter() - started, outcome)
            return outcome

        return handle

    def grpc_unary(self, method: Method, record: Recorder) -> "grpc.RpcMethodHandler[bytes, bytes]":
        answer = self.unary(method, record)

        async def handle(_: object, call: GrpcCall) -> bytes:
            try:
                outcome = await answer(call)
            except TimeoutError:
                await call.abort(*_TOO_LATE)
            if isinstance(outcome, Refusal):
                await end(call, outcome)
                return b""
            return outcome.payload

        return grpc.stream_unary_rpc_method_handler(handle)

    def stream(
        self, begin: Callable[[], Session], record: Recorder
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def handle(_: object, call: GrpcCall) -> None:
            try:
                self._admit(call)
                # Not left to the first answer: gRPC cannot end a stream while that is unsent.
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
            exchange = functools.partial(attempt, session.exchange)
            weight = len(request) + session.size // _HISTORY_DISCOUNT
            outcome: Outcome | None = None
            try:
                outcome = await self._scheduler.run(exchange, request, call, weight)
            finally:
                record(call, perf_counter() - started, outcome)
            if isinstance(outcome, Refusal):
                return
            del request, session, exchange
            streams.wait(lease)
            await call.write(outcome.payload)
            del outcome
            streams.check(lease)
            request = await call.read()
        lease.session()  # A read also ends when the stream is ended under it.
