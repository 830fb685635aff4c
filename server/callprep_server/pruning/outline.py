"""What the engine knows of a history: roles, kinds, ids, dependencies and costs, but no content.

A format fills in the first fields of each `Part`; the engine records its decisions in the rest.
Nothing here refers back to its owner, so outlines need no garbage collection.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb

Kind: TypeAlias = pb.ContentKind.ValueType
Cause: TypeAlias = pb.Cause.ValueType

# Roles. A message that holds only results is TOOL, whatever its format calls it. An item of an
# unknown type is FOLLOWER: it joins the assistant items before it, or else stands as system text.
SYSTEM: Final = 0
USER: Final = 1
ASSISTANT: Final = 2
TOOL: Final = 3
FOLLOWER: Final = 4

TEXT: Final = pb.CONTENT_KIND_TEXT
REASONING: Final = pb.CONTENT_KIND_REASONING
MEDIA: Final = pb.CONTENT_KIND_MEDIA
CALL: Final = pb.CONTENT_KIND_TOOL_CALL
RESULT: Final = pb.CONTENT_KIND_TOOL_RESULT
APPROVAL_REQUEST: Final = pb.CONTENT_KIND_APPROVAL_REQUEST
APPROVAL_RESPONSE: Final = pb.CONTENT_KIND_APPROVAL_RESPONSE
OTHER: Final = pb.CONTENT_KIND_OTHER

STAYS: Final = pb.CAUSE_UNSPECIFIED

# Flags of a part.
BLANK: Final = 1 << 0  # Text that is only white space, or nothing.
EMPTY: Final = 1 << 1  # Text of length zero, where the SDK or the provider makes a point of it.
HOSTED: Final = 1 << 2  # The provider runs the tool, and the result is the assistant's own.
ASYNC: Final = 1 << 3  # A call whose result may come any number of turns later.
BY_NAME: Final = 1 << 4  # A call or result that pairs by tool name and order when ids do not.
LOADS: Final = 1 << 5  # It makes tools available to the model.
RIGID: Final = 1 << 6  # An output, or a call's output, for which no text can stand in.
SIGNED: Final = 1 << 7  # It carries a signature that the provider checks.
ITEM_ID: Final = 1 << 8  # It carries the id under which the provider stored it.
UNMARKABLE: Final = 1 << 9  # It cannot carry a cache marker.
REFERENCE: Final = 1 << 10  # It stands for something stored at the provider, perhaps a call.
KEEPS_ID: Final = 1 << 11  # Like a hosted call, it cannot be sent without its item id.

# Flags of a message.
PROTECTED: Final = 1 << 0  # A summary, a compaction or a setting: never dropped to fit.
MISORDERED: Final = 1 << 1  # It has results behind other content, where they must come first.
HOLLOW: Final = 1 << 2  # It has parts, but none that its API takes as content.


class Marker(Struct, frozen=True, gc=False):
    """A cache marker: its keys under the part or message that has it, and its JSON value."""

    path: tuple[str | int, ...]
    value: bytes
    earlier: "list[Marker]" = []  # The other markers of the same part.


class Link(Struct, eq=False, gc=False):
    """What a call and its results, or an approval request and its response, have in common."""

    first: int  # The first message that this, or what it needs, appears in.
    last: int  # The last message that has a part of it.
    name: str = ""
    needs: "Link | None" = None  # An approval's call, or the hosted call that made this call.
    reach: int = -1  # The last message that has a part of something which needs it, if any.
    flags: int = 0  # LOADS, or REFERENCE where the call is stored at the provider.
    opened: bool = False  # Its call or request is in the history.
    order: int = 0  # How many calls came before its own.
    answered: bool = False


class Part(Struct, eq=False, gc=False):
    """One piece of a message."""

    kind: Kind
    slot: Any = None  # Where the format finds it again.
    flags: int = 0
    id: str = ""
    name: str = ""
    ref: str = ""  # The id of the call that it needs.
    marker: Marker | None = None
    tokens: int = 0  # As received.

    link: Link | None = None
    gone: Cause = STAYS
    kept: pb.KeepReason.ValueType = pb.KEEP_REASON_UNSPECIFIED
    saved: int = 0  # Tokens less to send; negative for a call whose result is added.
    swap: "Swap | None" = None
    loses_id: bool = False
    remark: Marker | None = None  # A marker to add, or its own marker, to remove.


class Swap(Struct, frozen=True, gc=False):
    """Text that stands in for an output or a file."""

    action: pb.Action.ValueType
    text: str
    tokens: int  # Of the whole part, with this text.


class Message(Struct, eq=False, gc=False):
    """One element of the format's own list."""

    role: int
    parts: list[Part]
    flags: int = 0
    marker: Marker | None = None

    answers: Sequence[Part] = ()  # Calls whose missing results belong in or after this message.
    altered: bool = False  # False only where it surely needs no edit.


def is_live(message: Message) -> bool:
    """Whether anything that a provider would read is left of the message."""
    blank, touched = False, False
    for part in message.parts:
        if part.gone:
            touched = True
        elif part.flags & BLANK:
            blank = True
        else:
            return True
    return blank and not touched


def has_calls(message: Message, ignoring: int = 0) -> bool:
    """Whether a call without the flags `ignoring` is left in the message."""
    return any(
        part.kind == CALL and not part.gone and not part.flags & ignoring for part in message.parts
    )


def weigh(parts: Sequence[Part]) -> int:
    """The tokens that are left of the parts."""
    return sum([part.tokens - part.saved for part in parts if not part.gone])


def run_start(messages: Sequence[Message], index: int) -> int:
    """The first of the adjacent assistant messages that end with the one at `index`."""
    while index > 0 and messages[index - 1].role == ASSISTANT:
        index -= 1
    return index


Placed = tuple[int, Part]


def spans(
    messages: Sequence[Message], start: int, itemized: bool
) -> Iterator[tuple[list[Placed], list[Placed]]]:
    """Each group of adjacent reasoning parts, with the parts that it led to.

    Those end with the message or, where each part is an item of its own, with the assistant's run.
    """
    reasoning: list[Placed] = []
    followers: list[Placed] = []
    for index in range(start, len(messages)):
        message = messages[index]
        if reasoning and not (itemized and message.role == ASSISTANT):
            yield reasoning, followers
            reasoning, followers = [], []
        if message.role != ASSISTANT:
            continue
        for part in message.parts:
            if part.kind == REASONING:
                if followers:
                    yield reasoning, followers
                    reasoning, followers = [], []
                reasoning.append((index, part))
            elif reasoning:
                followers.append((index, part))
    if reasoning:
        yield reasoning, followers
