"""Answer calls from the service in this process, with the answers and errors that a server gives.

It starts no thread of its own: a call looks at the config file if that has not been done lately.
gRPC is imported only for an error, whose `code` is gRPC's.
"""

import math
import os
import re
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from callprep import _fork, methods
from callprep._transport import Attempt, Replica, Steps, Transport
from callprep.errors import CallprepError, client_closed, failure, invalid

if TYPE_CHECKING:
    from callprep_server.registry import Registry
    from callprep_server.service import Answer, Service

_T = TypeVar("_T")
# Makes a step of `function(*arguments)`: by calling it, or by handing it to a thread.
Runner = Callable[..., Any]

# The method of `Service` for each RPC.
_HANDLERS = {rpc: re.sub("(?<=.)(?=[A-Z])", "_", rpc).lower() for rpc in methods.PATHS} | {
    "PruneStream": "open_stream",
    "PrepareStream": "open_prepare_stream",
}
_NO_SERVER = (
    "an embedded client needs callprep's server package, and only the client is installed. "
    "Add the wheel `callprep`, or run `pip install .` at the root of its repository"
)


class EmbeddedSettings(TypedDict, total=False):
    """The keywords of `Client.embedded` and `AsyncClient.embedded`."""

    reload: bool
    """Follow changes to the config file. Default: True."""
    cache_bytes: int
    """Memory for the histories of recent calls, so that the next is quick. Default: a server's."""


def _answer(handler: Callable[[bytes], "Answer"], payload: bytes) -> bytes:
    try:
        return handler(payload).payload
    except Exception as error:
        import logging
        import traceback

        from callprep_server.errors import Refusal
        from callprep_server.rpc.statuses import CODES, status_of

        if not isinstance(error, Refusal):
            # Without the exception's own words, which may quote a message.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("callprep").error("%s at\n%s", type(error).__name__, frames)
            raise failure("INTERNAL", "a fault in the service; the log says where") from error
        status, info = status_of(error)
        raise CallprepError(
            CODES[error.reason], info.reason, status.message, dict(info.metadata)
        ) from None


class _Stream:
    def __init__(self, start: Callable[[], Any], runner: Runner) -> None:
        self._start, self._runner = start, runner
        self._session: Any = None

    def exchange(self, payload: bytes, deadline: float) -> Any:
        return self._runner(_answer, self._exchange, payload)

    def _exchange(self, payload: bytes) -> Any:
        self._session = session = self._session or self._start()
        return session.exchange(payload)

    def close(self) -> None:
        self._session = None


class _Replica:
    def __init__(self, service: "Service", runner: Runner) -> None:
        self._service, self._runner = service, runner

    def call(self, rpc: str, payload: bytes, deadline: float) -> Any:
        return self._runner(_answer, getattr(self._service, _HANDLERS[rpc]), payload)

    def open(self, rpc: str, deadline: float) -> _Stream:
        return _Stream(getattr(self._service, _HANDLERS[rpc]), self._runner)


class Embedded(Transport):
    """The transport to a service that `make` gives. It has no deadlines and is never down."""

    def __init__(self, make: Callable[[], "Service"], runner: Runner) -> None:
        self._make, self._runner = make, runner
        self._replica: _Replica | None = _Replica(make(), runner)
        self._closed = False
        _fork.watch(self)

    def _after_fork(self) -> None:
        self._replica = None  # Another thread may have held its locks.

    def retrying(
        self, attempt: Attempt[_T], first: Replica | None = None, patience: float | None = None
    ) -> Steps[_T]:
        if self._closed:
            raise client_closed()
        self._replica = replica = self._replica or _Replica(self._make(), self._runner)
        return attempt(replica, math.inf)

    def close(self) -> Steps[None]:
        self._closed, self._replica = True, None
        yield from ()


class _LiveRegistry:
    """Gives the current registry. One caller at a time reloads, and the others do not wait."""

    def __init__(self, path: Path) -> None:
        from callprep_server.registry.config import reloading

        self._reloader = reloading.Reloader(path.absolute())
        self._interval = reloading.POLL_SECONDS
        self._next_look = time.monotonic() + self._interval
        self._looking = _fork.Lock()

    def __call__(self) -> "Registry":
        if time.monotonic() >= self._next_look and not self._looking.locked():
            with self._looking:
                self._reloader.poll()
                self._next_look = time.monotonic() + self._interval
        return self._reloader.current()


def _registry(path: Path | None, reload: bool) -> Callable[[], "Registry"]:
    from callprep_server.registry import ConfigError, load

    try:
        if path is not None and reload:
            return _LiveRegistry(path)
        registry = load(path)
    except ConfigError as error:
        raise CallprepError(
            "INVALID_ARGUMENT", "INVALID_FIELD", str(error), {"field": "path"}
        ) from error
    return lambda: registry


def start(
    path: str | os.PathLike[str] | None,
    settings: EmbeddedSettings,
    runner: Runner,
    warm: bool = False,
) -> Embedded:
    """Load the config at `path`, or with none the built-in providers."""
    if find_spec("callprep_server") is None:
        raise failure("FAILED_PRECONDITION", _NO_SERVER)
    from callprep_server.service import DEFAULT_CACHE_BYTES, Service

    for name in settings.keys() - EmbeddedSettings.__annotations__.keys():
        raise invalid(name, f"no such setting; use {', '.join(EmbeddedSettings.__annotations__)}")
    cache_bytes = settings.get("cache_bytes", DEFAULT_CACHE_BYTES)
    if type(cache_bytes) is not int or cache_bytes < 0:
        raise invalid("cache_bytes", "must be a whole number of at least 0")
    if not isinstance(path, str | os.PathLike | None):
        raise invalid("path", "must be the path of a config file")
    registry = _registry(None if path is None else Path(path), settings.get("reload", True))
    if warm:
        Service(registry, 0).warm_up()  # What it loads belongs to the process.
    return Embedded(lambda: Service(registry, cache_bytes), runner)
