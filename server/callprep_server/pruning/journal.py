"""Decisions that a longer history may overturn are made through a journal, which can undo them."""

from collections.abc import Sequence
from sys import maxsize
from typing import Any

from callprep_server.pruning.outline import STAYS, Cause, Message, Part, Placed


class Journal:
    """Changes to an outline, with the first message that they touch."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._entries: list[tuple[int, Part, str, Any, Any]] = []
        self._dirty = maxsize

    def __len__(self) -> int:
        return len(self._entries)

    def set(self, index: int, part: Part, field: str, value: Any) -> None:
        """Change one field of a part of the message at `index`."""
        self._entries.append((index, part, field, getattr(part, field), value))
        setattr(part, field, value)
        self._messages[index].altered = True
        if index < self._dirty:
            self._dirty = index

    def drop(self, index: int, part: Part, cause: Cause) -> None:
        """Remove a part, unless it is gone already."""
        self.drop_all([(index, part)], cause)

    def drop_all(self, placed: Sequence[Placed], cause: Cause) -> int:
        """Remove parts that are in the history's order, and return the tokens that they took."""
        entries, messages, tokens = self._entries, self._messages, 0
        for index, part in placed:
            if not part.gone:
                entries.append((index, part, "gone", STAYS, cause))
                part.gone = cause
                messages[index].altered = True
                tokens += part.tokens - part.saved
        if placed and placed[0][0] < self._dirty:
            self._dirty = placed[0][0]
        return tokens

    def undo(self) -> None:
        """Take back every change that a repair has not overwritten since."""
        while self._entries:
            index, part, field, old, new = self._entries.pop()
            if getattr(part, field) == new:
                setattr(part, field, old)
            if index < self._dirty:
                self._dirty = index

    def take_dirty(self) -> int:
        """The first message changed or changed back since the last call, or else the end."""
        dirty, self._dirty = self._dirty, maxsize
        return min(dirty, len(self._messages))
