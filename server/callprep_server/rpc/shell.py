"""The asynchronous shell around the servicer: authenticate, receive, schedule, record.

Unary methods are registered as taking a stream, which is the same on the wire and costs no more.
It lets a handler refuse a call before its request is received, so a stranger cannot fill memory.
"""

import asyncio
import functools
from collections.abc import Callable
from time import perf_counter
from typing import Protocol

import grpc

from callprep_server.errors import Refusal
from callprep_server.rpc.arrivals import Arrivals
from callprep_server.rpc.credentials import Tokens
from callprep_server.rpc.scheduling import Call, Scheduler
from callprep_server.rpc.servicer import Method, Outcome, attempt
from callprep_server.rpc.statuses import CODES, fail
from callprep_server.rpc.streams import Lease, Streams
from callprep_server.service import Answer

# Told of each call or exchange: its seconds, and its outcome or None if the caller gave up.
Recorder = Callable[[Call, float, Outcome | None], None]

# An exchange may go over the stored outline again, at about an eighth of the cost of reading it.
_HISTORY_DISCOUNT = 8


class Conversation(Protocol):
    @property
    def size(self) -> int: ...
    def exchange(self, request: bytes, /) -> Answer: ...


class Shell:
    def __init__(
        self, tokens: Tokens | None, arrivals: Arrivals, scheduler: Scheduler, streams: Streams
    ) -> None:
        self._tokens = tokens
        self._arrivals = arrivals
        self._scheduler = scheduler
        self._streams = streams

    def unary(self, method: Method, record: Recorder) -> "grpc.RpcMethodHandler[bytes, bytes]":
        tokens, read, run = self._tokens, self._arrivals.read, self._scheduler.run

        async def handle(_: object, call: Call) -> bytes:
            started = perf_counter()
            outcome: Outcome | None = None
            try:
                if tokens:
                    tokens.check(call.invocation_metadata())
                request = await read(call)
                if not isinstance(request, bytes):
                    raise Refusal("MALFORMED", "the call has no request", field="request")
                outcome = await run(method, request, call, len(request))
            except Refusal as refusal:
                outcome = fail(call, refusal)
            finally:
                record(call, perf_counter() - started, outcome)
            if isinstance(outcome, Refusal):
                # Returning would send an empty answer ahead of the status. gRPC keeps the exception
                # that this raises, and with it this frame, until the next garbage collection.
                request = None
                await call.abort(CODES[outcome.reason], call.details())
            return outcome.payload

        return grpc.stream_unary_rpc_method_handler(handle)

    def stream(
        self, begin: Callable[[], Conversation], record: Recorder
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def handle(_: object, call: Call) -> None:
            lease = self._streams.open()
            try:
                await self._converse(begin, lease, call, record)
            except Refusal as refusal:
                record(call, 0.0, fail(call, refusal))
            except asyncio.CancelledError:
                if lease.ended is None:
                    raise
                record(call, 0.0, fail(call, lease.ended))
            finally:
                self._streams.close(lease)

        return grpc.stream_stream_rpc_method_handler(handle)

    async def _converse(
        self, begin: Callable[[], Conversation], lease: Lease, call: Call, record: Recorder
    ) -> None:
        tokens, streams = self._tokens, self._streams
        metadata = call.invocation_metadata()
        if tokens:
            checked = tokens.reloads
            tokens.check(metadata)
        conversation = begin()
        exchange = functools.partial(attempt, conversation.exchange)
        streams.wait(lease, 0)
        # Only the first request is expected at once; a later read that lasts is an idle caller.
        request = await self._arrivals.read(call)
        while isinstance(request, bytes):
            started = perf_counter()
            streams.work(lease)
            if tokens and tokens.reloads != checked:
                checked = tokens.reloads
                tokens.check(metadata)
            weight = len(request) + conversation.size // _HISTORY_DISCOUNT
            outcome: Outcome | None = None
            try:
                outcome = await self._scheduler.run(exchange, request, call, weight)
            finally:
                record(call, perf_counter() - started, outcome)
            if isinstance(outcome, Refusal):
                return
            del request
            streams.wait(lease, conversation.size)
            await call.write(outcome.payload)
            streams.check_open()
            request = await call.read()
