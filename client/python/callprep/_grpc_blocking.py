"""Channels and streams over gRPC's blocking API. No wait outlasts its deadline."""

import queue
import threading
import time
import weakref
from typing import Any

import grpc

from callprep import _fork, methods
from callprep._connection import Connection
from callprep._rotation import Rotation
from callprep._transport import Steps, run
from callprep.errors import client_closed, from_rpc, stream_ended, too_late


class _Watch:
    """Cancels a stream when an exchange is late or the stream is closed, which ends its threads.

    gRPC has a deadline only for a whole stream. An exchange just notes its own here, and wakes the
    watch only if that means to sleep past it.
    """

    def __init__(self, deadline: float) -> None:
        self.deadline: float | None = deadline
        self.wakes_at = deadline
        self.expired = False
        self.requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.closing: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def expect(self, deadline: float) -> None:
        self.deadline = deadline
        if deadline < self.wakes_at:
            self.closing.put(False)

    def run(self, call: Any, idle_seconds: float) -> None:
        while not self.expired:
            self.wakes_at = time.monotonic() + idle_seconds
            if (deadline := self.deadline) is not None:
                self.wakes_at = deadline
            try:
                if self.closing.get(timeout=max(0, self.wakes_at - time.monotonic())):
                    break
            except queue.Empty:
                self.expired = deadline is not None and deadline == self.deadline
        call.cancel()
        self.requests.put(None)
        self.leave()

    def end_if_idle(self) -> bool:
        if idle := self.deadline is None:
            self.closing.put(True)
        return idle

    def leave(self) -> None:
        _fork.idle_enders.pop(self, None)
        _fork.in_grpc.discard(self)


class _Stream:
    def __init__(self, start: Any, connection: Connection, deadline: float) -> None:
        self._watch = watch = _Watch(deadline)
        # A finalizer may run in any thread at any point, where only a SimpleQueue is safe to use.
        self.close = weakref.finalize(self, watch.closing.put, True)
        closing = watch.closing
        _fork.in_grpc.add(watch)
        _fork.idle_enders[watch] = watch.end_if_idle
        try:
            self._call = call = start(iter(watch.requests.get, None), metadata=connection.metadata)
        except ValueError:  # Another thread has closed the channel.
            watch.leave()
            raise client_closed() from None
        if not call.add_callback(lambda: closing.put(True)):  # It has ended already.
            closing.put(True)
        threading.Thread(
            target=watch.run, args=(call, connection.timeout), name="callprep-stream", daemon=True
        ).start()
        _fork.watch(self)

    def _after_fork(self) -> None:
        _fork.inherited.append(self)

    def exchange(self, payload: bytes, deadline: float) -> bytes:
        self._watch.expect(deadline)
        self._watch.requests.put(payload)
        try:
            answer: bytes = next(self._call)
        except StopIteration:
            raise stream_ended() from None
        except grpc.RpcError as error:
            if self._watch.expired and time.monotonic() >= deadline:
                raise too_late() from None
            if self._call.cancelled():
                raise stream_ended() from None
            raise from_rpc(error) from None
        self._watch.deadline = None
        return answer


class _Channel:
    """The connection to one address."""

    def __init__(self, connection: Connection, address: str) -> None:
        self._connection = connection
        self._channel = connection.open(grpc, address)
        self._rpcs = methods.callables(self._channel)

    def call(self, rpc: str, payload: bytes, deadline: float, wait_for_ready: bool = False) -> Any:
        _fork.in_grpc.add(token := object())
        try:
            return self._rpcs[rpc](
                payload,
                timeout=deadline - time.monotonic(),
                metadata=self._connection.metadata,
                wait_for_ready=wait_for_ready,
            )
        except grpc.RpcError as error:
            raise from_rpc(error) from None
        except ValueError:  # Another thread has closed the channel.
            raise client_closed() from None
        finally:
            _fork.in_grpc.discard(token)

    def open(self, rpc: str, deadline: float) -> _Stream:
        return _Stream(self._rpcs[rpc], self._connection, deadline)

    def close(self) -> None:
        self._channel.close()


class BlockingRotation(Rotation):
    """The transport of a `Client`."""

    def _open(self, address: str) -> _Channel:
        return _Channel(self.connection, address)

    @staticmethod
    def _sleep(seconds: float) -> None:
        time.sleep(seconds)

    def _in_background(self, steps: Steps[None]) -> None:
        threading.Thread(target=run, args=(steps,), name="callprep-probe", daemon=True).start()
