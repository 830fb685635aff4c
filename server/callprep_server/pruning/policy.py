"""What a caller asked for, in the engine's terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from callprep_server.pruning.profile import NO_PROVIDER, Profile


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
    pinned_latest: frozenset[str]
    shortens_user_messages: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    """All the settings that decide how a history is pruned."""

    # How many of the last messages keep their reasoning. None: all do.
    keep_reasoning: int | None = None
    tool_rules: Sequence[ToolRule] = ()
    keep_empty: bool = False
    profile: Profile = NO_PROVIDER
    budget: Budget | None = None
    itemized: bool = False  # Each part is an element of the list, as in the Responses API.
    results_are_users: bool = False  # The format has results in user messages.
    calls_on_server: bool = False
    may_have_tools: bool = True  # False only where the request is seen to declare none.
    bytes_elsewhere: int = 0  # About how many bytes the request has outside its messages.
    short_marker_elsewhere: bool = False  # Its system text or tools have a five-minute marker.
    markers_elsewhere: int = 0  # Cache markers of the request that are outside its messages.
    long_marker_at_end: bool = False  # The body has a one-hour marker, which comes last of all.
    place_cache_markers: bool | None = None  # None: only where the request has some.
    recall_tool: str = ""

    @property
    def has_provider(self) -> bool:
        """Without one, nothing is repaired and the rules mean just what they do in the SDK."""
        return self.profile is not NO_PROVIDER
