"""What the engine knows of a history: roles, kinds, ids and token counts.

A format writes each message's outline once, as it reads the message. From then on it is read-only:
what becomes of a part is recorded in `decisions.py`, never here. Nothing refers back to its owner,
so outlines need no garbage collection.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, Final, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from callprep.v1 import pruning_pb2 as pb

Kind: TypeAlias = pb.ContentKind.ValueType

# Roles. A message that holds only results is TOOL, whatever its format calls it.
SYSTEM: Final = 0
USER: Final = 1
ASSISTANT: Final = 2
TOOL: Final = 3

TEXT: Final = pb.CONTENT_KIND_TEXT
REASONING: Final = pb.CONTENT_KIND_REASONING
MEDIA: Final = pb.CONTENT_KIND_MEDIA
CALL: Final = pb.CONTENT_KIND_TOOL_CALL
RESULT: Final = pb.CONTENT_KIND_TOOL_RESULT
APPROVAL_REQUEST: Final = pb.CONTENT_KIND_APPROVAL_REQUEST
APPROVAL_RESPONSE: Final = pb.CONTENT_KIND_APPROVAL_RESPONSE
OTHER: Final = pb.CONTENT_KIND_OTHER

# Flags of a part. A message has those of all its parts too.
BLANK: Final = 1 << 0  # Text that is only white space, or nothing.
EMPTY: Final = 1 << 1  # Text of length zero, where the SDK or the provider makes a point of it.
HOSTED: Final = 1 << 2  # The provider runs the tool, and the result is the assistant's own.
ASYNC: Final = 1 << 3  # A call whose result may come any number of turns later.
BY_NAME: Final = 1 << 4  # A call or result that pairs by tool name and order when ids do not.
LOADS_TOOLS: Final = 1 << 5  # It makes tools available to the model.
TEXTLESS: Final = 1 << 6  # An output, or a call's output, for which no text can stand in.
SIGNED: Final = 1 << 7  # It carries a signature that the provider checks.
ITEM_ID: Final = 1 << 8  # It carries the id under which the provider stored it.
UNMARKABLE: Final = 1 << 9  # It cannot carry a cache marker.
REFERENCE: Final = 1 << 10  # It stands for something stored at the provider, perhaps a call.
KEEPS_ID: Final = 1 << 11  # Like a hosted call, it cannot be sent without its item id.
FAILED: Final = 1 << 12  # A result or an approval that is marked as an error or a denial.
PARTIAL: Final = 1 << 13  # A result after which more may come for the same call.
UNKNOWN: Final = 1 << 14  # Of a type that is new to us, so no rule of pairing is known to hold.
REJECTED: Final = 1 << 15  # Reasoning that this provider does not take.
HAS_MEDIA: Final = 1 << 16

# Flags of a message.
PROTECTED: Final = 1 << 17  # A summary, a compaction or a setting: never dropped to fit.
MISORDERED: Final = 1 << 18  # It has results behind other content, where they must come first.
LATE_THINKING: Final = 1 << 19  # It has thinking but does not start with it, where it must.
ONLY_REASONING: Final = 1 << 20  # Its API does not take reasoning alone as content.
HAS_REASONING: Final = 1 << 21
NO_PARTS: Final = 1 << 22
FLAWED: Final = 1 << 23  # It has `flaws`.
PREFILL: Final = 1 << 24  # It is marked as the start of the model's answer.
LATE_SYSTEM: Final = 1 << 25  # A system message after one of another role.
HAS_EXTRAS: Final = 1 << 26  # It has `extras`.
NAMES_FILES: Final = 1 << 27  # It has `file_names`.
LONG_STEP: Final = 1 << 28  # It may have more calls, or a longer one, than the provider takes.

# More flags of a part. They are rare, and numbers this large are slower to work with.
CITES: Final = 1 << 30  # It has `citations`.
COMPACTION: Final = 1 << 31  # The provider's summary, which stands for all that precedes it.
LONG_INPUT: Final = 1 << 32  # A call whose input is longer than the provider takes.


class File(Struct, frozen=True, gc=False):
    """What a provider's limits need to know of an image, a recording or a document."""

    modality: str  # image, audio, video or file
    size: int  # Its bytes in the request.
    side: int = 0  # An image's longer side in pixels, if a limit needs it and it can be read.
    pages: int = 0  # A PDF's pages, if a limit needs them and they can be read.
    is_unreadable: bool = False  # The provider rejects it: it is empty, or of the wrong kind.


class Citations(Struct, frozen=True, gc=False):
    """What a part cites, and how to send its text alone."""

    # Each source's kind, with its place among the request's sources of that kind. None: the latest.
    sources: tuple[tuple[str, int | None], ...]
    path: tuple[str | int, ...]  # Keys under the message, as in `Flaw`.
    value: bytes | None = None


class Part(Struct, eq=False, gc=False):
    """One piece of a message."""

    kind: Kind
    slot: Any = None  # Where the part is in its message, in the format's own terms.
    flags: int = 0
    id: str = ""
    name: str = ""
    ref: str = ""  # The id of the call that it needs.
    tokens: int = 0
    spelling: str = ""  # How it is written, where its format has several ways.
    at: int = -1  # The index of its message.
    position: int = 0  # Its index in that message's parts.
    media: tuple[File, ...] = ()
    extra_tokens: int = 0  # The share of `tokens` that is for unknown fields beside its content.
    ignored_tokens: int = 0  # What it would cost if it did not precede a compaction.
    sources: tuple[str, ...] = ()  # The kind of each thing in it that can be cited.
    citations: Citations | None = None


# The keys under which the formats hold a cache marker.
MARKER_KEYS = ("cache_control", "cacheControl", "cachePoint", "prompt_cache_breakpoint")


class Marker(Struct, frozen=True, gc=False):
    """A cache marker. Markers are kept apart from parts, so moving one changes no part."""

    part: Part | None  # None: it is on the message as a whole.
    path: tuple[str | int, ...]  # Its keys under the part or the message.
    value: bytes  # As JSON.
    long_lived: bool = False  # It asks for an hour, not for five minutes.


class Flaw(Struct, frozen=True, gc=False):
    """A value that the provider rejects, and the value to send in its place."""

    part: Part | None
    path: tuple[str | int, ...]  # Its keys under the message.
    value: bytes | None  # As JSON. None: it is to be left out.


class Message(Struct, eq=False, gc=False):
    """One element of the format's own list."""

    role: int
    parts: list[Part]
    flags: int = 0
    markers: Sequence[Marker] = ()
    flaws: Sequence[Flaw] = ()
    size: int = 0  # Its bytes, about.
    # The tokens of its own unknown fields, and the part that they are counted with.
    extras: tuple[int, Part] | None = None
    item_id: str = ""  # The id under which the provider stored it. No two may share one.
    speaker: str = ""  # The name of who wrote it, where the format has one.
    # Each document's part, the path to its name, and that name.
    file_names: tuple[tuple[Part, tuple[str | int, ...], str], ...] = ()


class Outline:
    """The messages of one history. Only the engine changes the list, between runs of the stages."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.marked: list[int] = []  # The indexes of those with cache markers, ascending.
        self.users: list[int] = []  # The indexes of the user messages, ascending.
        self.size = 0  # The bytes of all the messages.
        # The flags of every message it has ever had, so that a stage can skip its work.
        self.flags = 0

    def extend(self, arrived: Sequence[Message]) -> None:
        """Append messages."""
        flags, size = self.flags, self.size
        for index, message in enumerate(arrived, len(self.messages)):
            flags |= message.flags
            size += message.size
            if message.markers:
                self.marked.append(index)
            if message.role == USER:
                self.users.append(index)
        self.flags, self.size = flags, size
        self.messages += arrived

    def truncate(self, length: int) -> None:
        """Keep only the first messages."""
        self.size -= sum([message.size for message in self.messages[length:]])
        del self.messages[length:]
        del self.marked[bisect_left(self.marked, length) :]
        del self.users[bisect_left(self.users, length) :]

    def set_markers(self, index: int, remarked: Message) -> None:
        """Give a message the markers of another reading of it, which has the same parts."""
        old = self.messages[index]
        own = [
            replace(each, part=each.part and old.parts[each.part.position])
            for each in remarked.markers
        ]
        self.messages[index] = replace(old, markers=own, size=remarked.size)
        self.size += remarked.size - old.size
        place = bisect_left(self.marked, index)
        self.marked[place : place + bool(old.markers)] = [index] if own else []


def is_call_point(messages: Sequence[Message], index: int) -> bool:
    """Whether the messages before `index` were a request of their own."""
    return index > 0 and messages[index].role == ASSISTANT != messages[index - 1].role


def run_start(messages: Sequence[Message], index: int) -> int:
    """The first of the adjacent assistant messages that end with the one at `index`."""
    while index > 0 and messages[index - 1].role == ASSISTANT:
        index -= 1
    return index


def reasoning_spans(
    messages: Sequence[Message], itemized: bool
) -> Iterator[tuple[list[Part], list[Part]]]:
    """Yield each group of adjacent reasoning parts, with the parts that follow it.

    The followers end at the next reasoning, or with the message. If the format is `itemized`, they
    go on to the end of the run of assistant messages.
    """
    reasoning: list[Part] = []
    followers: list[Part] = []
    for message in messages:
        if reasoning and not (itemized and message.role == ASSISTANT):
            yield reasoning, followers
            reasoning, followers = [], []
        if message.role != ASSISTANT or not (reasoning or message.flags & HAS_REASONING):
            continue
        for part in message.parts:
            if part.kind == REASONING:
                if followers:
                    yield reasoning, followers
                    reasoning, followers = [], []
                reasoning.append(part)
            elif reasoning:
                followers.append(part)
    if reasoning:
        yield reasoning, followers
