"""The changes that the engine can ask of a format. Each is also a line of the report.

A format makes the kinds that it knows and refuses any other, so a new kind cannot be lost or
mistaken for an old one.
"""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import Kind, Marker, Message, Part

Action: TypeAlias = pb.Action.ValueType
Cause: TypeAlias = pb.Cause.ValueType


class Edit(Struct, frozen=True, gc=False):
    """One change to a message."""

    action: ClassVar[Action]
    cause: Cause


class PartEdit(Edit, frozen=True, gc=False):
    """A change to one part."""

    part: Part


class RemovePart(PartEdit, frozen=True, gc=False):
    action = pb.ACTION_REMOVE_PART


class Replace(PartEdit, frozen=True, gc=False):
    """Text stands in for a part's content."""

    text: str


class Placeholder(Replace, frozen=True, gc=False):
    action = pb.ACTION_PLACEHOLDER


class Shorten(Replace, frozen=True, gc=False):
    action = pb.ACTION_SHORTEN


class AppendNote(Replace, frozen=True, gc=False):
    """The text is the whole output, and then a note."""

    action = pb.ACTION_ADD_NOTE


class Recall(Replace, frozen=True, gc=False):
    action = pb.ACTION_RECALL


class RecallFiles(Recall, frozen=True, gc=False):
    """The output of an earlier result is copied, with its files. The text only describes it."""

    source: Part
    message: Message  # The one that holds the source.
    edits: Sequence[Edit]  # To be made to the source first.


class InsertNote(PartEdit, frozen=True, gc=False):
    """A text block of its own goes before what the user says in the part's message."""

    action = pb.ACTION_ADD_NOTE
    text: str


class RewriteId(PartEdit, frozen=True, gc=False):
    action = pb.ACTION_REWRITE_ID
    id: str


class AddSignature(PartEdit, frozen=True, gc=False):
    action = pb.ACTION_MEND


class Mend(Edit, frozen=True, gc=False):
    """Replace or remove a value that the provider rejects, such as a format notes as a `Flaw`."""

    action = pb.ACTION_MEND
    part: Part | None
    path: tuple[str | int, ...]
    value: bytes | None


class RemoveItemId(PartEdit, frozen=True, gc=False):
    action = pb.ACTION_REMOVE_ITEM_ID


class AddCacheMarker(PartEdit, frozen=True, gc=False):
    action = pb.ACTION_ADD_CACHE_MARKER
    like: Marker | None  # None: the plainest marker of the format.


class RemoveCacheMarkers(Edit, frozen=True, gc=False):
    action = pb.ACTION_REMOVE_CACHE_MARKER
    part: Part | None  # None: they are on the message as a whole.
    markers: Sequence[Marker]


class Keep(PartEdit, frozen=True, gc=False):
    """A part stays in spite of a rule. Only the report hears of it."""

    reason: pb.KeepReason.ValueType


class RemoveMessage(Edit, frozen=True, gc=False):
    action = pb.ACTION_REMOVE_MESSAGE
    only_part: Part | None = None


class MoveFirst(Edit, frozen=True, gc=False):
    """Parts of this kind move ahead of the message's other content."""

    action = pb.ACTION_MOVE_RESULTS_FIRST
    kind: Kind


class MakeUser(Edit, frozen=True, gc=False):
    """A system message becomes a user message."""

    action = pb.ACTION_MEND


class MarkPrefill(Edit, frozen=True, gc=False):
    action = pb.ACTION_MEND
    is_prefill: bool


class AddResult(Edit, frozen=True, gc=False):
    """An error result for a call, in or after this message."""

    action = pb.ACTION_ADD_RESULT
    call: Part
    call_id: str
    text: str
    tokens: int
    behind: int = 0  # How many results of earlier calls open the message.


class AddMessage(Edit, frozen=True, gc=False):
    """A short message after this one."""

    action = pb.ACTION_ADD_MESSAGE
    role: int
    text: str
    tokens: int
    anchor: Part | None = None  # It is sent only while this part is, which is charged for it.
    before: bool = False  # Before this message, in place of after it.


# A move is decided at both ends. Formats hear only of the end that takes the content in, where the
# engine adds the content's own edits. At the other end they are told to remove it.


class MovePart(PartEdit, frozen=True, gc=False):
    to: int


class TakePart(Edit, frozen=True, gc=False):
    """Take in a part of another message, such as a late result, in or after this one."""

    action = pb.ACTION_MOVE_HERE
    part: Part
    behind: int = 0  # As in `AddResult`.
    message: Message | None = None
    edits: Sequence[Edit] = ()


class MergeInto(Edit, frozen=True, gc=False):
    to: int


class TakeMessage(Edit, frozen=True, gc=False):
    """Append the whole of a later message to this one."""

    action = pb.ACTION_MOVE_HERE
    index: int
    message: Message | None = None
    edits: Sequence[Edit] = ()


def part_of(edit: Edit) -> Part | None:
    """The part that an edit changes, if it is not the message as a whole."""
    return edit.part if isinstance(edit, PartEdit | RemoveCacheMarkers | Mend) else None


def anchor_of(edit: Edit) -> Part | None:
    """The part, perhaps of another message, without which an edit of a message is not made."""
    if type(edit) is AddResult:
        return edit.call
    if type(edit) is TakePart:
        return edit.part
    return edit.anchor if type(edit) is AddMessage else None


def is_addition(edit: Edit) -> bool:
    """Whether the edit puts something beside its message, and so is made even if that goes."""
    return type(edit) in (AddResult, AddMessage, TakePart, TakeMessage)


def is_removed(edits: Sequence[Edit]) -> bool:
    """Whether the edits remove their message, and do not just move it."""
    return any(type(edit) is RemoveMessage and edit.cause != pb.CAUSE_MOVED for edit in edits)
