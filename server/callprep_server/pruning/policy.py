"""What a caller asked for, in the engine's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from callprep_server.pruning.outline import Message, Part, Swap
from callprep_server.pruning.profiles import Profile


@dataclass(frozen=True, slots=True)
class ToolRule:
    """Remove tool content from all but the last `keep` messages."""

    keep: int
    tools: frozenset[str] | None
    spared: frozenset[str]


@dataclass(frozen=True, slots=True)
class Budget:
    """A bound in tokens, the mark to cut down to, and what is never cut."""

    tokens: int
    low_water: int
    pinned_messages: frozenset[int]
    pinned_tools: frozenset[str]


@dataclass(frozen=True, slots=True)
class Policy:
    """Everything that decides a history's fate."""

    keep_reasoning: int | None = None  # How many last messages keep theirs. None: all do.
    tool_rules: Sequence[ToolRule] = ()
    keep_empty: bool = False
    profile: Profile | None = None
    budget: Budget | None = None
    itemized: bool = False  # Each part is an element of the list, as in the Responses API.
    calls_on_server: bool = False
    markers_elsewhere: int = 0  # Cache markers of the request that are outside its messages.

    @property
    def has_rules(self) -> bool:
        return self.keep_reasoning is not None or bool(self.tool_rules)


class Prices(Protocol):
    """The costs that an outline does not hold, in tokens."""

    base: int  # The request without its messages.
    empty_message: int
    added_result: int

    def placeholder(self, part: Part) -> Swap:
        """What stands in for all of an output or a file."""

    def shorten(self, index: int, message: Message, part: Part, tokens: int) -> Swap:
        """An output cut to at most `tokens`, or to its placeholder where that is too little."""
