"""The only place where a decision is made, looked up or taken back.

Each stage of the engine has a `Decisions` of its own, stacked in the order of the stages.

1. A stage sees its own decisions and those of the stages below it, never those above.
2. Before anything about a message changes, every stage above takes back what it has decided since
   it reached that message. So no decision outlives what it was based on.
3. Taking back returns a stage to one of its checkpoints. Its decisions, and the notes that it keeps
   for itself, are then exactly as they were there, and it goes on from `decided_until`.

What a stage decides before a checkpoint may depend only on the messages before it, and on their
links. A stage that obeys this needs no code of its own for going back.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import filterfalse
from operator import attrgetter
from sys import maxsize
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from callprep_server.pruning.edits import Cause, Edit, MovePart, RewriteId, anchor_of
from callprep_server.pruning.outline import BLANK, Message, Part

_ABSENT: Any = object()
_MESSAGE = attrgetter("at")
_GROWING = frozenset({list, dict})


class _Checkpoint(Struct, gc=False):
    index: int
    undo: list[tuple[Callable[..., None], Any, Any, Any]]  # For each change since, oldest first.
    touched: set[int]  # The messages that those changes were about.


class Decisions:
    """What one stage, and all below it, have made of a history. Only methods change the tables."""

    __slots__ = (
        "_above",
        "_checkpoints",
        "_clear_above",
        "_edits",
        "_latest",
        "_notes",
        "_removed",
        "_tokens",
        "anchored",
        "decided_until",
        "edits",
        "removed",
        "removed_earlier",
        "tokens",
        "touched",
    )

    def __init__(self, above: "Decisions | None") -> None:
        self.removed: dict[Part, Cause] = {}
        self.edits: dict[Part | int, tuple[Edit, ...]] = {}  # By part, or by a message's index.
        self.tokens: dict[Part, int] = {}  # Of each part whose count an edit has changed.
        # The parts that the stages below have removed.
        self.removed_earlier: dict[Part, Cause] = {}
        if above:
            above.removed_earlier = self.removed
        self.decided_until = 0  # How many messages this stage has seen.
        # The messages whose edits may have changed. All stages share it, and the engine empties it.
        self.touched: set[int] = above.touched if above else set()
        # For a part, the messages that have had an edit which depends on it. All stages share it.
        self.anchored: dict[Part, set[int]] = above.anchored if above else {}
        self._above = above
        self._clear_above = maxsize  # From here on, the stages above have seen nothing.
        # A decision is written to this stage's table and to those of all above.
        self._removed: tuple[Any, ...] = (
            (self.removed, *above._removed) if above else (self.removed,)
        )
        self._edits: tuple[Any, ...] = (self.edits, *above._edits) if above else (self.edits,)
        self._tokens: tuple[Any, ...] = (self.tokens, *above._tokens) if above else (self.tokens,)
        self._notes: Sequence[Struct] = ()
        self._latest = _Checkpoint(0, [], set())
        self._checkpoints = [self._latest]

    # Looking up.

    def is_live(self, message: Message) -> bool:
        """Whether anything that a provider would read is left of the message."""
        removed, blank, lost_some = self.removed, False, False
        for part in message.parts:
            if part in removed:
                lost_some = True
            elif part.flags & BLANK:
                blank = True
            else:
                return True
        return blank and not lost_some

    def left(self, parts: Iterable[Part]) -> list[Part]:
        """The parts that have not been removed."""
        removed = self.removed
        return [part for part in parts if part not in removed]

    def in_place(self, parts: Iterable[Part]) -> list[Part]:
        """The parts that have neither been removed nor moved to another message."""
        edits = self.edits
        return [part for part in self.left(parts) if MovePart not in map(type, edits.get(part, ()))]

    def stands(self, edit: Edit) -> bool:
        """Whether the part that an edit of a message depends on, if any, is still there."""
        return anchor_of(edit) not in self.removed

    def id_of(self, part: Part) -> str:
        """The id that is sent for a call or a result."""
        edits = self.edits.get(part, ())
        return next((edit.id for edit in edits if type(edit) is RewriteId), part.id)

    def weigh(self, parts: Iterable[Part]) -> int:
        """The tokens that are left of the parts."""
        removed, tokens, total = self.removed, self.tokens, 0
        for part in parts:
            if part not in removed:
                total += tokens.get(part, part.tokens)
        return total

    @property
    def checkpoint_index(self) -> int:
        """Where the latest checkpoint is."""
        return self._latest.index

    # Deciding.

    def remove(self, parts: Iterable[Part], cause: Cause) -> None:
        """Remove those of the parts that are still there."""
        self.remove_each(dict.fromkeys(filterfalse(self.removed.__contains__, parts), cause))

    def remove_each(self, causes: dict[Part, Cause]) -> None:
        """Remove parts, each for its own cause. None of them may have been removed already."""
        if causes:
            self._touch(set(map(_MESSAGE, causes)))
            for table in self._removed:
                table.update(causes)
            self._latest.undo.append((_delete, self._removed, causes, None))

    def edit_part(self, part: Part, edit: Edit, tokens: int | None = None) -> None:
        """Change a part. Pass its `tokens` if the edit changes them."""
        self._touch({part.at})
        self._put(self._edits, part, (*self.edits.get(part, ()), edit))
        if tokens is not None:
            self._put(self._tokens, part, tokens)

    def edit_message(self, index: int, edits: Sequence[Edit]) -> None:
        """Change a message as a whole."""
        self._touch({index})
        self._put(self._edits, index, (*self.edits.get(index, ()), *edits))
        for anchor in filter(None, map(anchor_of, edits)):
            self.anchored.setdefault(anchor, set()).add(index)

    def charge(self, part: Part, tokens: int) -> None:
        """Count tokens that are sent for as long as the part is, such as a result added for it."""
        self._touch({part.at})
        self._put(self._tokens, part, self.tokens.get(part, part.tokens) + tokens)

    # A stage's notes: its own working state, which goes back with its decisions.

    def keep_notes(self, *notes: Struct) -> None:
        """Have every checkpoint `remember` the stage's notes."""
        self._notes = notes
        self._remember_notes()

    def remember(self, record: Struct) -> None:
        """Call this before changing a record that is older than the latest checkpoint.

        Going back restores its fields, and cuts its lists and dicts to their present length. So
        those may only grow, except through `note`.
        """
        values = astuple(record)
        sizes = [(each, len(each)) for each in values if type(each) in _GROWING]
        self._latest.undo.append((_restore, record, values, sizes))

    def note(self, table: dict[Any, Any], key: Hashable, value: Any) -> None:
        """Set an entry in one of the stage's own dicts, perhaps over an earlier one."""
        self._put((table,), key, value)

    def announce(self, index: int) -> None:
        """Tell the stages above that a note which they read, about this message, will change."""
        self._touch({index})

    # Going on and going back.

    def begin(self) -> int:
        """Start a run of the stage, and say where it goes on from."""
        self._clear_above = maxsize
        return self.decided_until

    def checkpoint(self, index: int) -> None:
        """Make it possible to return to this moment, just before the message at `index`."""
        self._latest = _Checkpoint(index, [], set())
        self._checkpoints.append(self._latest)
        self._remember_notes()

    def take_back(self, index: int) -> int:
        """Return to the latest checkpoint at or before `index`, and say where that is."""
        checkpoints = self._checkpoints
        if not self._latest.undo and self._latest.index <= index:
            self.decided_until = self._latest.index
            return self.decided_until
        while True:
            latest = self._latest = checkpoints[-1]
            if latest.touched:
                self.touched |= latest.touched
                if self._above:
                    self._above.reopen(min(latest.touched))
                latest.touched.clear()
            while latest.undo:
                undo, *arguments = latest.undo.pop()
                undo(*arguments)
            if latest.index <= index:
                break
            checkpoints.pop()
        self._remember_notes()
        self.decided_until = latest.index
        return latest.index

    def reopen(self, index: int) -> None:
        """The message at `index` is about to change, for this stage and all above it."""
        if self._above:
            self._above.reopen(index)
        if index < self.decided_until:
            self.take_back(index)

    def _remember_notes(self) -> None:
        for notes in self._notes:
            self.remember(notes)

    def _touch(self, indexes: set[int]) -> None:
        if (first := min(indexes)) < self._clear_above:
            self._clear_above = first
            if self._above:
                self._above.reopen(first)
        self.touched |= indexes
        self._latest.touched |= indexes

    def _put(self, tables: Sequence[dict[Any, Any]], key: Hashable, value: Any) -> None:
        self._latest.undo.append((_put_back, tables, key, tables[0].get(key, _ABSENT)))
        for table in tables:
            table[key] = value


def _delete(tables: Sequence[dict[Any, Any]], keys: Iterable[Hashable], _: None) -> None:
    for table in tables:
        for key in keys:
            del table[key]


def _put_back(tables: Sequence[dict[Any, Any]], key: Hashable, value: Any) -> None:
    for table in tables:
        if value is _ABSENT:
            del table[key]
        else:
            table[key] = value


def _restore(record: Struct, values: tuple[Any, ...], sizes: list[tuple[Any, int]]) -> None:
    for field, value in zip(record.__struct_fields__, values, strict=True):
        setattr(record, field, value)
    for grown, size in sizes:
        if type(grown) is list:
            del grown[size:]
        else:
            for _ in range(len(grown) - size):
                grown.popitem()
