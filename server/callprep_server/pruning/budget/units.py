"""What stays or goes as one in a cut. `grouping.py` finds them in a history."""

from collections.abc import Callable, Iterable, Set

from msgspec import Struct

from callprep_server.pruning.outline import Part


class Unit(Struct, eq=False, gc=False):
    """Parts that stay or go together."""

    at: int  # The message that it starts in.
    parts: list[Part]


class Step(Unit, eq=False, gc=False):
    """What the model said and called in one go, and the outputs that it got."""

    request: "Request | None" = None  # The latest request before it.


class Request(Unit, eq=False, gc=False):
    """What the user said in one message."""


class Recorded(Unit, eq=False, gc=False):
    """One entry, or the counts, of an earlier cut's note that the history came with."""

    is_the_users: bool = False  # The note stood in a user message, so it holds no output.
    entry: str = ""
    steps: int = 0
    user_messages: int = 0


def closure(
    roots: Iterable[Unit], ties: Callable[[Unit], Iterable[Unit]], known: Set[Unit] = frozenset()
) -> list[Unit]:
    """The roots and all that they are tied to, but for what is `known`."""
    found: dict[Unit, None] = {}
    waiting = list(roots)
    while waiting:
        if (unit := waiting.pop()) not in found and unit not in known:
            found[unit] = None
            waiting += ties(unit)
    return list(found)
