"""Stop counting once the caller has stopped waiting.

A count that is cut short fails its call. It never becomes an estimate, so an answer does not depend
on how fast the machine is.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

_END = ContextVar("deadline", default=inf)


class Passed(TimeoutError):
    """The call's deadline has passed. The history that was being read must be thrown away."""


@contextmanager
def after(seconds: float | None) -> Iterator[None]:
    """Give the work inside so many seconds, or with None all that it needs.

    Enter it in the thread that does the work.
    """
    token = _END.set(inf if seconds is None else monotonic() + seconds)
    try:
        yield
    finally:
        _END.reset(token)


def check() -> None:
    """Raise `Passed` if the time is up."""
    if monotonic() >= _END.get():
        raise Passed
