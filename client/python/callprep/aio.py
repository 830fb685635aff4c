"""The asyncio client. Its methods are those of `Client`, and every failure is a `CallprepError`."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

import grpc
from google.protobuf.message import Message

from callprep import _calls, methods
from callprep._connection import DEFAULT_ADDRESS, Connection, Settings
from callprep._conversation import Run
from callprep._transport import Replica, Steps, Transport, stream_ended, too_late
from callprep.errors import failure
from callprep.models import ResolvedModel
from callprep.options import Options
from callprep.results import PrunedMessages, PrunedRequest
from callprep.v1.models_pb2 import ListedModel

_T = TypeVar("_T")


def _meant(error: BaseException) -> BaseException:
    """gRPC raises `CancelledError` for a call that was cut off, even if the task goes on."""
    task = asyncio.current_task()
    if isinstance(error, asyncio.CancelledError) and task and not task.cancelling():
        return failure("CANCELLED", "the call was cut off")
    return error


async def _run(steps: Steps[_T]) -> _T:
    try:
        step = next(steps)
        while True:
            try:
                outcome = await step
            except (Exception, asyncio.CancelledError) as error:
                step = steps.throw(_meant(error))
            else:
                step = steps.send(outcome)
    except StopIteration as stop:
        result: _T = stop.value
        return result


class _LoopTransport(Transport):
    """Channels belong to the loop that opened them, and hang or crash in another."""

    _loop: asyncio.AbstractEventLoop | None = None

    def retrying(self, attempt: Callable[[Replica, float], Steps[_T]]) -> Steps[_T]:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise failure("FAILED_PRECONDITION", "make an AsyncClient for each event loop")
        return super().retrying(attempt)


def _cancel(loop: asyncio.AbstractEventLoop, call: Any) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, and the call ended with it.
        loop.call_soon_threadsafe(call.cancel)


class _Stream:
    def __init__(self, connection: Connection, replica: Replica, deadline: float) -> None:
        self._call = replica.rpcs[methods.STREAM](metadata=connection.metadata)
        self.close = weakref.finalize(self, _cancel, asyncio.get_running_loop(), self._call)

    async def exchange(self, payload: bytes, deadline: float) -> bytes:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                # A write to a stream that has ended fails without the cause, which the read gives.
                with contextlib.suppress(asyncio.InvalidStateError, grpc.RpcError):
                    await self._call.write(payload)
                answer = await self._call.read()
        except TimeoutError:
            raise too_late() from None
        except grpc.aio.AioRpcError as error:
            # gRPC's own status for a write that lost the race with the stream's end.
            if error.code() is grpc.StatusCode.INTERNAL and not error.trailing_metadata():
                raise stream_ended() from None
            raise
        if not isinstance(answer, bytes):
            raise stream_ended()
        return answer


class AsyncConversation:
    """`Conversation` for asyncio. Make it with `AsyncClient.conversation`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = asyncio.Lock()

    async def prune(self, messages: Iterable[_T]) -> PrunedMessages[_T]:
        """See `Conversation.prune`."""
        async with self._lock:
            return await _run(self._run.prune(messages))

    async def close(self) -> None:
        """See `Conversation.close`."""
        async with self._lock:
            self._run.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClient:
    """`Client` for asyncio. It may be made anywhere, and belongs to the loop of its first call."""

    def __init__(
        self, address: str | Sequence[str] = DEFAULT_ADDRESS, **settings: Unpack[Settings]
    ) -> None:
        self._transport = _LoopTransport(
            Connection(address, settings), grpc.aio, asyncio.sleep, _Stream
        )

    async def prune_messages(
        self, messages: Iterable[_T], *, format: str = "ai-sdk", **options: Unpack[Options]
    ) -> PrunedMessages[_T]:
        """See `Client.prune_messages`."""
        return await _run(_calls.prune_messages(self._transport, messages, format, options))

    async def prune_request(
        self, request: _T, *, format: str, **options: Unpack[Options]
    ) -> PrunedRequest[_T]:
        """See `Client.prune_request`."""
        return await _run(_calls.prune_request(self._transport, request, format, options))

    def conversation(
        self,
        *,
        format: str = "ai-sdk",
        request: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> AsyncConversation:
        """See `Client.conversation`."""
        return AsyncConversation(Run(self._transport, format, request, options))

    async def resolve_model(
        self, model_id: str, kind: str = "language", settings: Mapping[str, Any] | None = None
    ) -> ResolvedModel:
        """See `Client.resolve_model`."""
        return await _run(_calls.resolve_model(self._transport, model_id, kind, settings))

    async def list_models(
        self, *, provider: str | None = None, kind: str | None = None, capability: str | None = None
    ) -> list[ListedModel]:
        """See `Client.list_models`."""
        return await _run(_calls.list_models(self._transport, provider, kind, capability))

    async def call(self, rpc: str, request: Message, /) -> Any:
        """See `Client.call`."""
        return await _run(self._transport.call(rpc, request))

    async def close(self) -> None:
        """See `Client.close`."""
        await _run(self._transport.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
