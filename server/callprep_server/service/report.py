"""Write the report. Each edit is encoded once, however often its history is reported on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import (
    Action,
    AddMessage,
    AddResult,
    Cause,
    Edit,
    RemoveMessage,
    TakePart,
    is_removed,
    part_of,
)
from callprep_server.pruning.engine import Engine
from callprep_server.pruning.outline import CALL, RESULT, SYSTEM, Kind
from callprep_server.service import wire
from callprep_server.service.plan import Plan
from callprep_server.tokens.meter import Meter

_MOST = 2**32 - 1  # The largest count that the report's uint32 fields hold.
_LONGEST_NAME = 128  # Characters of a tool's name in the report.
_MOST_LISTED = 100  # The most problems, and the most guesses, in one report.
# By an edit's length in bytes, the tag and length that precede it in an encoded report.
_LINE_HEADS = [
    wire.Report(edits=[bytes(length)]).SerializeToString()[: -length or None]
    for length in range(4 * _LONGEST_NAME + 64)
]


class Reporter:
    """The report of one history."""

    def __init__(self, plan: Plan, engine: Engine, meter: Meter | None) -> None:
        self._plan = plan
        self._engine = engine
        self._meter = meter
        self._edits: list[bytes] = []  # For each message, a report of just its edits.
        self._first_changed: int | None = None
        policy = plan.policy
        self._fixed = b""
        if policy.has_provider or policy.budget:
            self._fixed = pb.Report(
                budget=policy.budget.tokens if policy.budget else None,
                window=plan.window,
                model=plan.model,
                profile=policy.profile.name,
                config_revision=plan.revision,
            ).SerializeToString()

    def go_back(self, length: int) -> None:
        """Forget the messages from `length` on."""
        del self._edits[length:]
        if self._first_changed is not None and self._first_changed >= length:
            self._first_changed = None

    def note(self, changed: list[int]) -> None:
        """Take in the present edits of these messages, which are in ascending order."""
        encoded, known = self._edits, self._engine.outcome.edits
        encoded += [b""] * (len(self._engine.outline.messages) - len(encoded))
        names = self._engine.links.names
        for index in changed:
            place, edits = _encode_places(index >> 8)[index & 255], known.get(index, ())
            if len(edits) == 1 and type(edit := edits[0]) is RemoveMessage and edit.only_part:
                part = edit.only_part  # By far the commonest case.
                name = (part.name or names.get(part, ""))[:_LONGEST_NAME]
                line = place + _encode_edit(-1, edit.action, edit.cause, part.kind, name)
                encoded[index] = _LINE_HEADS[len(line)] + line
            else:
                lines = [place + self._encode(edit) for edit in edits]
                encoded[index] = b"".join([_LINE_HEADS[len(line)] + line for line in lines])
        if changed and (self._first_changed is None or changed[0] <= self._first_changed):
            edited = (index for index in range(changed[0], len(encoded)) if encoded[index])
            self._first_changed = next(edited, None)

    def _encode(self, edit: Edit) -> bytes:
        position, part = -1, None
        if type(edit) is RemoveMessage:
            part = edit.only_part
        elif part := part_of(edit):
            position = part.position
        elif type(edit) is TakePart:
            part = edit.part
        elif type(edit) is AddResult:
            return _encode_edit(-1, edit.action, edit.cause, RESULT, edit.call.name[:_LONGEST_NAME])
        if part is None:
            return _encode_edit(-1, edit.action, edit.cause, pb.CONTENT_KIND_UNSPECIFIED, "")
        name = part.name or self._engine.links.names.get(part, "")
        return _encode_edit(position, edit.action, edit.cause, part.kind, name[:_LONGEST_NAME])

    def report(self, messages_after: int, only: Sequence[int] | None) -> bytes:
        """The encoded report."""
        engine, encoded, window = self._engine, self._edits, self._plan.window
        edits = encoded if only is None else [encoded[index] for index in only]
        report = wire.Report(
            first_changed_message=self._first_changed,
            messages_before=len(encoded),
            messages_after=messages_after,
        )
        for index in sorted(engine.outcome.kept):
            for keep in engine.outcome.kept[index]:
                part, name = keep.part, engine.links.name_of(keep.part)[:_LONGEST_NAME]
                kept = _encode_kept(part.position, keep.reason, part.kind, name)
                report.kept.append(_encode_place(index) + kept)
        problems = [*self._plan.problems, *engine.problems()]
        for problem in problems[:_MOST_LISTED]:
            told = pb.Problem(
                kind=problem.kind, message_index=problem.index, description=problem.description
            )
            report.problems.append(told.SerializeToString())
        if meter := self._meter:
            report.tokens_invalidated = min(engine.tokens_invalidated, _MOST)
            if meter.guesses:
                report.guesses.extend(islice(_guesses(engine, meter), _MOST_LISTED))
            report.tokens_before = min(engine.tokens_before, _MOST)
            report.tokens_after = min(engine.tokens_after, _MOST)
            report.accuracy = pb.ACCURACY_EXACT if meter.exact else pb.ACCURACY_ESTIMATED
            report.over_window = window is not None and engine.tokens_after > window
            if self._plan.explain:
                report.usage.extend(row.SerializeToString() for row in _usage(engine, meter))
        # Two encodings in a row are one message with the fields of both.
        return b"".join((*edits, report.SerializeToString(), self._fixed))


def _encode_place(index: int) -> bytes:
    """The encoded `message_index`, a field that `Edit` and `Kept` have in common."""
    return _encode_places(index >> 8)[index & 255]


@cache  # The limit on messages bounds it.
def _encode_places(block: int) -> list[bytes]:
    indexes = range(block << 8, (block + 1) << 8)
    return [pb.Edit(message_index=index).SerializeToString() for index in indexes]


@lru_cache(maxsize=4096)
def _encode_edit(part: int, action: Action, cause: Cause, kind: Kind, name: str) -> bytes:
    index = part if part >= 0 else None
    edit = pb.Edit(part_index=index, action=action, cause=cause, kind=kind, tool_name=name)
    return edit.SerializeToString()


@lru_cache(maxsize=1024)
def _encode_kept(part: int, reason: pb.KeepReason.ValueType, kind: Kind, name: str) -> bytes:
    return pb.Kept(part_index=part, reason=reason, kind=kind, tool_name=name).SerializeToString()


def _guesses(engine: Engine, meter: Meter) -> Iterator[bytes]:
    """The encoded guesses for the content that is still sent as it came."""
    removed, replaced = engine.decisions.removed, engine.decisions.tokens
    for part, reason, tokens in meter.guesses:
        if part not in removed and part not in replaced:
            guess = pb.Guess(reason=reason, tokens=min(tokens, _MOST))
            if part.at >= 0:
                guess.message_index, guess.part_index = part.at, part.position
            yield guess.SerializeToString()


def _usage(engine: Engine, meter: Meter) -> list[pb.Usage]:
    before: Counter[tuple[Kind, str]] = Counter()
    before[pb.CONTENT_KIND_SYSTEM, ""] = meter.system.tokens
    before[pb.CONTENT_KIND_DEFINITIONS, ""] = meter.definitions.tokens
    after = before.copy()
    for index, message in enumerate(engine.outline.messages):
        edits = engine.outcome.edits.get(index, ())
        removed = is_removed(edits)
        for part in message.parts:
            kind = pb.CONTENT_KIND_SYSTEM if message.role == SYSTEM else part.kind
            row = (
                kind,
                engine.links.name_of(part)[:_LONGEST_NAME] if kind in (CALL, RESULT) else "",
            )
            before[row] += part.tokens
            after[row] += 0 if removed else engine.decisions.weigh([part])
        for edit in edits:
            if type(edit) is AddResult:  # The engine charges it to its call.
                after[CALL, edit.call.name[:_LONGEST_NAME]] -= edit.tokens
                after[RESULT, edit.call.name[:_LONGEST_NAME]] += edit.tokens
            elif type(edit) is AddMessage and edit.anchor is None:
                after[pb.CONTENT_KIND_TEXT, ""] += edit.tokens
    before[pb.CONTENT_KIND_FRAMING, ""] = engine.tokens_before - before.total()
    after[pb.CONTENT_KIND_FRAMING, ""] = engine.tokens_after - after.total()
    return [
        pb.Usage(
            kind=row[0],
            tool_name=row[1],
            tokens_before=min(before[row], _MOST),
            tokens_after=min(after[row], _MOST),
        )
        for row in sorted(before | after, key=lambda row: (-before[row], row))
    ]
