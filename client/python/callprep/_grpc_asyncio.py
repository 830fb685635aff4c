"""Channels and streams over `grpc.aio`. No wait outlasts its deadline."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import grpc

from callprep import _fork, methods
from callprep._connection import Connection
from callprep._rotation import Channel, Rotation
from callprep._transport import Attempt, Replica, Steps, run_async
from callprep.errors import failure, from_rpc, stream_ended, too_late

_T = TypeVar("_T")

_tasks: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.


def _start(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)


def _soon(loop: asyncio.AbstractEventLoop, work: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, and its calls ended with it.
        loop.call_soon_threadsafe(work)


def _cancellation(error: asyncio.CancelledError) -> BaseException:
    """gRPC raises `CancelledError` for a call that was cut off, even if the task goes on."""
    task = asyncio.current_task()
    return error if not task or task.cancelling() else failure("CANCELLED", "the call was cut off")


class _Stream:
    def __init__(self, call: Any) -> None:
        self._call = call
        self.close = weakref.finalize(self, _soon, asyncio.get_running_loop(), call.cancel)
        _fork.watch(self)

    def _after_fork(self) -> None:
        self.close.detach()
        _fork.inherited.append(self)

    async def exchange(self, payload: bytes, deadline: float) -> bytes:
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                # A write to a stream that has ended fails without the cause, which the read gives.
                with contextlib.suppress(asyncio.InvalidStateError, grpc.RpcError):
                    await self._call.write(payload)
                answer = await self._call.read()
        except TimeoutError:
            raise too_late() from None
        except asyncio.CancelledError as error:
            raise _cancellation(error) from None
        except grpc.aio.AioRpcError as error:
            # gRPC's own status for a write that lost the race with the stream's end.
            if error.code() is grpc.StatusCode.INTERNAL and not error.trailing_metadata():
                raise stream_ended() from None
            raise from_rpc(error) from None
        if not isinstance(answer, bytes):
            raise stream_ended()
        return answer


class _Channel:
    def __init__(self, connection: Connection, address: str) -> None:
        self._metadata = connection.metadata
        self._channel = channel = connection.open(grpc.aio, address)
        self._rpcs = methods.callables(channel)
        loop = asyncio.get_running_loop()
        self._dropped = weakref.finalize(self, _soon, loop, lambda: _start(channel.close()))
        self._dropped.atexit = False

    async def call(
        self, rpc: str, payload: bytes, deadline: float, wait_for_ready: bool = False
    ) -> Any:
        left = deadline - time.monotonic()
        try:
            # gRPC misses its own deadline in the child of a process where other code has used it.
            async with asyncio.timeout(left):
                return await self._rpcs[rpc](
                    payload, timeout=left, metadata=self._metadata, wait_for_ready=wait_for_ready
                )
        except TimeoutError:
            raise too_late() from None
        except asyncio.CancelledError as error:
            raise _cancellation(error) from None
        except grpc.RpcError as error:
            raise from_rpc(error) from None

    def open(self, rpc: str, deadline: float) -> _Stream:
        return _Stream(self._rpcs[rpc](metadata=self._metadata))

    async def close(self) -> None:
        self._dropped.detach()
        await self._channel.close()


class AsyncRotation(Rotation):
    """The transport of an `AsyncClient`. Its channels hang or crash outside their own loop."""

    _loop: asyncio.AbstractEventLoop | None = None

    def retrying(
        self, attempt: Attempt[_T], first: Replica | None = None, patience: float | None = None
    ) -> Steps[_T]:
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.get_running_loop()
            self._forget_channels()
        if self._loop is not asyncio.get_running_loop():
            raise failure("FAILED_PRECONDITION", "make an AsyncClient for each event loop")
        return super().retrying(attempt, first, patience)

    def _after_fork(self) -> None:
        super()._after_fork()
        self._loop = None

    def _open(self, address: str) -> Channel:
        _fork.in_grpc.add(grpc.aio)  # Its thread may outlive every channel.
        return _Channel(self.connection, address)

    @staticmethod
    def _sleep(seconds: float) -> Any:
        return asyncio.sleep(seconds)

    def _in_background(self, steps: Steps[None]) -> None:
        _start(run_async(steps))
