"""Read the engine's decisions off a message, as edits for a format to make and report."""

from collections.abc import Sequence
from typing import Any, Final

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import (
    EMPTY,
    MISORDERED,
    RESULT,
    Cause,
    Kind,
    Message,
    Part,
    is_live,
)

WHOLE: Final = -1


class Edit(Struct, frozen=True, gc=False):
    """One change to a message.

    `value` is the text of a placeholder or a shortened output, the `Marker` to add or remove, or
    the call that an added result answers.
    """

    part: int  # Its index in the message's parts, or WHOLE.
    action: pb.Action.ValueType
    cause: Cause
    kind: Kind = pb.CONTENT_KIND_UNSPECIFIED
    name: str = ""
    value: Any = None


def edits_of(message: Message, strict: bool, keep_empty: bool) -> tuple[Edit, ...]:
    """The message's edits. Under a provider's demands (`strict`), white space is no content.

    If the message goes, that is the last edit but for added results.
    """
    parts = message.parts
    if strict:
        removed = not is_live(message)
    else:
        removed = not keep_empty
        for part in parts:
            if not (part.gone or part.flags & EMPTY):
                removed = False
                break
    edits: list[Edit] = []
    if removed and len(parts) == 1:
        part = parts[0]
        cause = part.gone or pb.CAUSE_EMPTY
        edits.append(Edit(WHOLE, pb.ACTION_REMOVE_MESSAGE, cause, part.kind, part.name))
    else:
        for index, part in enumerate(parts):
            if part.gone:
                edits.append(Edit(index, pb.ACTION_REMOVE_PART, part.gone, part.kind, part.name))
            elif not removed and (part.swap or part.loses_id or part.remark):
                edits += _rewrites(index, part)
        if removed:
            edits.append(Edit(WHOLE, pb.ACTION_REMOVE_MESSAGE, pb.CAUSE_EMPTY))
        elif message.flags & MISORDERED and _is_misordered(parts):
            edits.append(Edit(WHOLE, pb.ACTION_MOVE_RESULTS_FIRST, pb.CAUSE_ORDER))
    for call in message.answers:
        if call.saved and not call.gone:
            cause = pb.CAUSE_UNANSWERED_CALL
            edits.append(Edit(WHOLE, pb.ACTION_ADD_RESULT, cause, RESULT, call.name, call))
    return tuple(edits)


def is_removed(edits: Sequence[Edit]) -> bool:
    """Whether the edits remove their message."""
    for edit in edits:  # noqa: SIM110 - a generator costs more than the loop
        if edit.action == pb.ACTION_REMOVE_MESSAGE:
            return True
    return False


def _rewrites(index: int, part: Part) -> list[Edit]:
    changes: list[tuple[pb.Action.ValueType, Cause, Any]] = []
    if part.swap:
        changes.append((part.swap.action, pb.CAUSE_BUDGET, part.swap.text))
    if part.loses_id:
        changes.append((pb.ACTION_REMOVE_ITEM_ID, pb.CAUSE_REASONING_REMOVED, None))
    if part.remark:
        action = pb.ACTION_REMOVE_CACHE_MARKER if part.marker else pb.ACTION_ADD_CACHE_MARKER
        changes.append((action, pb.CAUSE_CACHE_MARKER, part.remark))
    return [Edit(index, what, why, part.kind, part.name, value) for what, why, value in changes]


def _is_misordered(parts: list[Part]) -> bool:
    is_other = [part.kind != RESULT for part in parts if not part.gone]
    return is_other != sorted(is_other)
