"""Send a request to the next server, and try again while a failure may pass.

An address whose call ran out of time leaves the rotation until a probe in the background gets an
answer from it. It also gets a new channel, which uses only those servers behind a DNS name that
complete a handshake, and so none that is frozen.
"""

import abc
import itertools
import random
import time
import weakref
from typing import Any, Protocol, TypeVar

from callprep import _fork
from callprep._connection import Connection
from callprep._transport import Attempt, Replica, Steps, Transport
from callprep.errors import CallprepError, client_closed, failure

_T = TypeVar("_T")

_FIRST_PAUSE = 0.025
_LONGEST_PAUSE = 0.5
# Long enough for a connection to move to another worker, and short beside a model call.
_HURRIED_RETRY_SECONDS = 0.1
_PROBE_SECONDS = 2.0
_PROBE_PAUSE = 0.1
_FORKED = (
    "this process was forked during a call, or after a call of an AsyncClient, and gRPC does not "
    "survive that. Fork before the first call, use the start method spawn or forkserver, or use "
    "Client.embedded"
)


class Channel(Replica, Protocol):
    """The connection to one address. It closes when it is dropped."""

    def call(self, rpc: str, payload: bytes, deadline: float, wait_for_ready: bool = False) -> Any:
        """A step whose outcome is the answer's bytes."""

    def close(self) -> Any:
        """A step that ends its calls and streams."""


def may_pass(error: CallprepError) -> bool:
    """Whether the same request may well succeed in a moment, or at another server."""
    if error.reason in ("INTERNAL", "UNKNOWN"):
        # gRPC's words for a reset by a proxy or a dying server, which is no fault in the service.
        return "RST_STREAM" in error.message or "Stream removed" in error.message
    # The client never cancels a call that it waits for, so CANCELLED is a server going down.
    return error.reason in ("UNAVAILABLE", "STREAM_CLOSED", "OVERLOADED", "CANCELLED")


class Rotation(Transport):
    """The channels of one client. They open on first use, which asyncio needs inside its loop."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._indexes = range(len(connection.addresses))
        self._turns = itertools.count(random.choice(self._indexes))
        self._channels: dict[int, Channel] = {}
        # With those that were replaced, but still carry a call or a stream.
        self._opened: weakref.WeakSet[Channel] = weakref.WeakSet()
        self._out: dict[int, CallprepError] = {}  # The addresses that have left, and why.
        self._closed = False
        _fork.watch(self)

    @abc.abstractmethod
    def _open(self, address: str) -> Channel: ...

    @staticmethod
    @abc.abstractmethod
    def _sleep(seconds: float) -> Any: ...

    @abc.abstractmethod
    def _in_background(self, steps: Steps[None]) -> None: ...

    def _after_fork(self) -> None:
        _fork.inherited.extend(self._opened)
        self._forget_channels()

    def _forget_channels(self) -> None:
        self._channels, self._opened, self._out = {}, weakref.WeakSet(), {}

    def retrying(
        self, attempt: Attempt[_T], first: Replica | None = None, patience: float | None = None
    ) -> Steps[_T]:
        if _fork.grpc_is_broken:
            raise failure("FAILED_PRECONDITION", _FORKED)
        hurried = patience is not None
        give_up = deadline = time.monotonic() + (patience or self.connection.timeout)
        retry_for = _HURRIED_RETRY_SECONDS if hurried else self.connection.retry_for
        order = self._order(first, hurried)
        pause = _FIRST_PAUSE
        tries = 0
        while not self._closed:
            index = order[tries % len(order)]
            channel = self._channel(index)
            try:
                return (yield from attempt(channel, deadline))
            except CallprepError as caught:
                error = caught
            if error.reason == "DEADLINE_EXCEEDED" and self._channels.get(index) is channel:
                self._channels.pop(index, None)
                self._take_out(index, error)
            if not may_pass(error):
                raise error
            now = time.monotonic()
            give_up = min(give_up, now + retry_for)
            tries += 1
            # Pause only between rounds, and not for a stream that the server closed as idle.
            at_once = tries % len(order) or (tries == 1 and error.reason == "STREAM_CLOSED")
            if now >= deadline or (not at_once and now + pause >= give_up):
                for index in order[:tries] if hurried else ():
                    self._take_out(index, error)
                raise error
            if not at_once:
                yield self._sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)
        raise client_closed()

    def close(self) -> Steps[None]:
        self._closed = True
        for channel in list(self._opened):
            yield channel.close()
        self._channels.clear()

    def _order(self, first: Replica | None, hurried: bool) -> list[int]:
        """The addresses to try. Those that have left come last, or in a hurry not at all."""
        out = self._out.copy()
        order = [index for index in self._indexes if index not in out]
        if len(order) > 1:
            held = [at for at, index in enumerate(order) if self._channels.get(index) is first]
            start = held[0] if first and held else next(self._turns) % len(order)
            order = order[start:] + order[:start]
        if not hurried:
            return [*order, *out]
        if not order and not self._closed:
            raise failure("UNAVAILABLE", f"callprep is still down: {out[0].message}")
        return order

    def _channel(self, index: int) -> Channel:
        if channel := self._channels.get(index):
            return channel
        channel = self._open(self.connection.addresses[index])
        self._opened.add(channel)
        return self._channels.setdefault(index, channel)

    def _take_out(self, index: int, error: CallprepError) -> None:
        # A copy, as the original's traceback would keep the whole request in memory.
        why = CallprepError(error.code, error.reason, error.message)
        if self._out.setdefault(index, why) is why:
            self._in_background(self._probe(weakref.ref(self), index))

    @classmethod
    def _probe(cls, owner: "weakref.ref[Rotation]", index: int) -> Steps[None]:
        """Bring an address back once it answers. It ends when its client is closed or dropped."""
        while (rotation := owner()) and not rotation._closed:
            channel, out = rotation._channel(index), rotation._out
            del rotation
            try:
                yield channel.call("ResolveModel", b"", time.monotonic() + _PROBE_SECONDS, True)
            except CallprepError as error:  # A server that is up refuses the empty request.
                if may_pass(error) or error.reason == "DEADLINE_EXCEEDED":
                    yield cls._sleep(_PROBE_PAUSE)
                    continue
            out.pop(index, None)
            return
