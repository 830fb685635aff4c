"""Find the conversation that a body goes on from, in a time that hardly grows with their number.

An SDK does not say which conversation a call belongs to. So each is filed under its stem: the first
half or so of its history, as bytes. In byte order, a history comes right after its own stem.
"""

from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from callprep import _fork


class _Filed(Protocol):
    @property
    def stem(self) -> bytes: ...
    @property
    def size(self) -> int: ...


_T = TypeVar("_T", bound=_Filed)
_STEM = attrgetter("stem")


class Stems(Generic[_T]):
    """The least recently filed goes first. Threads may share it."""

    def __init__(self, capacity_bytes: int) -> None:
        self._room = capacity_bytes
        self._sorted: list[_T] = []
        self._sizes: OrderedDict[_T, int] = OrderedDict()
        self._lock = _fork.Lock()

    def find(self, history: bytes) -> _T | None:
        """The conversation whose stem `history` starts with."""
        with self._lock:
            at = bisect_right(self._sorted, history, key=_STEM)
            found = self._sorted[at - 1] if at else None
        return found if found and history.startswith(found.stem) else None

    def take(self, held: _T) -> bool:
        """Remove a conversation, and say whether it was still here."""
        with self._lock:
            return self._remove(held)

    def put(self, new: _T) -> None:
        """File a conversation, in place of any with the same stem."""
        with self._lock:
            at = bisect_left(self._sorted, new.stem, key=_STEM)
            if at < len(self._sorted) and self._sorted[at].stem == new.stem:
                self._remove(self._sorted[at])
            insort(self._sorted, new, key=_STEM)
            self._sizes[new] = size = new.size
            self._room -= size
            while self._room < 0:
                self._remove(next(iter(self._sizes)))

    def _remove(self, held: _T) -> bool:
        if held not in self._sizes:
            return False
        self._room += self._sizes.pop(held)
        del self._sorted[bisect_left(self._sorted, held.stem, key=_STEM)]
        return True
