"""Read the stages' decisions off the messages that they touched: edits, kept parts and totals."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import (
    AddMessage,
    AddResult,
    Edit,
    Keep,
    MergeInto,
    MoveFirst,
    MovePart,
    RemoveMessage,
    RemovePart,
    Replace,
    TakeMessage,
    TakePart,
    is_addition,
)
from callprep_server.pruning.outline import BLANK, EMPTY, RESULT, Message, Part
from callprep_server.pruning.stage import Context


class Outcome:
    """What has become of each message. Only messages with something to tell have an entry."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        self.edits: dict[int, Sequence[Edit]] = {}
        self.kept: dict[int, Sequence[Keep]] = {}
        self.tokens_saved = 0
        self.keep_empty = context.policy.keep_empty and not context.policy.has_provider
        # The index of a message that stays as it came because nothing else would be left, or -1.
        self.spared = -1
        self._messages = context.outline.messages
        self._links = context.links
        self._content = context.content
        self._strict = context.policy.has_provider
        self._decisions = decisions
        self._saved: dict[int, int] = {}
        self._taken_by: dict[int, set[int]] = {}  # The messages that hold content of a later one.

    def forget(self, index: int) -> None:
        """Drop what is known of a message that has left the history."""
        self.edits.pop(index, None)
        self.kept.pop(index, None)
        self._taken_by.pop(index, None)
        self.tokens_saved -= self._saved.pop(index, 0)

    def update(self) -> list[int]:
        """Return the indexes of the messages whose edits are not what they were, ascending."""
        messages, known, touched = self._messages, self.edits, self._decisions.touched
        removed, saved, counts = self._decisions.removed, self._saved, self._content.counts
        end, decided, kept, changed = len(messages), self._decisions.edits, self.kept, []
        if self._decisions.anchored or self._taken_by:
            self._touch_dependents(touched)
        # From the end, so that a message is done before the one that takes it in.
        for index in sorted(touched, reverse=True):
            if index >= end:
                continue
            parts = messages[index].parts
            edits: list[Edit]
            if (
                len(parts) == 1
                and parts[0] in removed
                and not (self.keep_empty or index in decided or index in kept)
                and index != self.spared
            ):
                edits = [RemoveMessage(removed[parts[0]], parts[0])]  # By far the commonest case.
                if counts:
                    self.tokens_saved += parts[0].tokens - saved.get(index, 0)
                    saved[index] = parts[0].tokens
            else:
                edits = self._edits_of(index, messages[index])
            if edits != (known.get(index) or []):
                changed.append(index)
                if edits:
                    known[index] = edits
                else:
                    del known[index]
        touched.clear()
        changed.reverse()
        return changed

    def _touch_dependents(self, touched: set[int]) -> None:
        """Add the messages that carry something for a part of a touched one."""
        anchored, end = self._decisions.anchored, len(self._messages)
        stack = list(touched)
        while stack:
            if (index := stack.pop()) >= end:
                continue
            holders = set(self._taken_by.get(index, ()))
            for part in self._messages[index].parts if anchored else ():
                holders.update(anchored.get(part, ()))
            stack += holders - touched
            touched |= holders

    def _edits_of(self, index: int, message: Message) -> list[Edit]:
        """The message's edits. Its removal, if any, comes last but for what is added after it."""
        decided = self._decisions.edits.get(index, ())
        goes = self._goes(message) and index != self.spared
        edits: list[Edit] = []
        if index != self.spared:
            edits, moved_out = self._part_edits(index, message, goes)
            if decided:
                edits += self._message_edits(index, message, decided, goes or moved_out)
        if self._content.counts:
            saved = 0 if index == self.spared else self._savings(message, edits, goes)
            self.tokens_saved += saved - self._saved.get(index, 0)
            self._saved[index] = saved
        if decided and MergeInto in map(type, decided) and index != self.spared:
            edits.append(RemoveMessage(pb.CAUSE_MOVED))
        return edits

    def _goes(self, message: Message) -> bool:
        if self._strict:
            return not self._decisions.is_live(message)
        removed = self._decisions.removed
        for part in message.parts:
            if part not in removed and not part.flags & EMPTY:
                return False
        return not self.keep_empty

    def _part_edits(self, index: int, message: Message, goes: bool) -> tuple[list[Edit], bool]:
        """The edits of the message's parts, and whether all that stays of it has moved out."""
        removed, decided, parts = self._decisions.removed, self._decisions.edits, message.parts
        edits: list[Edit] = []
        kept: list[Keep] = []
        moved = stays = False
        if goes and len(parts) == 1:
            edits.append(RemoveMessage(removed.get(parts[0], pb.CAUSE_EMPTY), parts[0]))
        else:
            for part in parts:
                if part in removed:
                    edits.append(RemovePart(removed[part], part))
                    continue
                if part in decided and not goes:
                    kept += [edit for edit in decided[part] if type(edit) is Keep]
                    if MovePart in map(type, decided[part]):
                        edits.append(RemovePart(pb.CAUSE_MOVED, part))
                        moved = True
                        continue
                    edits += _changes(decided[part])
                stays = stays or not part.flags & BLANK
            if goes or (moved and not stays):
                edits.append(RemoveMessage(pb.CAUSE_EMPTY if goes else pb.CAUSE_MOVED))
        if kept:
            self.kept[index] = kept
        elif self.kept:
            self.kept.pop(index, None)
        return edits, moved and not stays

    def _message_edits(
        self, index: int, message: Message, decided: Sequence[Edit], goes: bool
    ) -> Iterator[Edit]:
        """The edits of the message as a whole that later stages have not made needless."""
        decisions = self._decisions
        left, behind = [] if goes else decisions.in_place(message.parts), 0
        for edit in decided:
            if type(edit) is MergeInto or not decisions.stands(edit):
                continue
            if type(edit) is AddResult or type(edit) is TakePart:
                call = edit.call if isinstance(edit, AddResult) else self._links.of[edit.part].call
                while call and behind < len(left) and self._answers_before(left[behind], call):
                    behind += 1
                yield self._filled(index, replace(edit, behind=behind))
            elif type(edit) is MoveFirst:
                kinds = [part.kind == edit.kind for part in left]
                if _is_misplaced(kinds if edit.kind == RESULT else [*kinds[:1], True in kinds]):
                    yield edit
            elif is_addition(edit) or not goes:
                yield self._filled(index, edit)

    def _filled(self, index: int, edit: Edit) -> Edit:
        """Give a `TakePart` or `TakeMessage` its source message, and that content's own edits."""
        if type(edit) is TakePart:
            source = edit.part.at
            edits = _changes(self._decisions.edits.get(edit.part, ()))
        elif type(edit) is TakeMessage:
            source = edit.index
            edits = list(self.edits[source][:-1])
        else:
            return edit
        self._taken_by.setdefault(source, set()).add(index)
        return replace(edit, message=self._messages[source], edits=edits)

    def _answers_before(self, part: Part, call: Part) -> bool:
        link = self._links.of.get(part)
        if link is None or link.call is None:
            return link is not None
        return (link.call.at, link.call.position) < (call.at, call.position)

    def _savings(self, message: Message, edits: Sequence[Edit], goes: bool) -> int:
        """The tokens that a message's edits save. An anchored addition counts with its anchor."""
        parts, removed, tokens = message.parts, self._decisions.removed, self._decisions.tokens
        framing = self._content.empty_message_tokens
        saved, emptied = framing if goes and not parts else 0, bool(parts) and not goes
        for part in parts:
            if goes or part in removed:
                saved += part.tokens
            else:
                saved += part.tokens - tokens.get(part, part.tokens)
                emptied = False
        for edit in edits:
            if type(edit) is AddMessage and edit.anchor is None:
                saved -= edit.tokens
        return saved - framing if emptied else saved


def _changes(decided: Sequence[Edit]) -> list[Edit]:
    """What a format is to do to one part. Of its replacements, only the last counts."""
    edits: list[Edit] = []
    for edit in decided:
        if isinstance(edit, Replace):
            edits = [each for each in edits if not isinstance(each, Replace)]
        if type(edit) is not Keep and type(edit) is not MovePart:
            edits.append(edit)
    return edits


def _is_misplaced(belongs_first: list[bool]) -> bool:
    return belongs_first != sorted(belongs_first, reverse=True)
