"""Repairs that need only one message and its links."""

from collections.abc import Callable
from functools import reduce
from operator import or_

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import (
    AddResult,
    Edit,
    MarkPrefill,
    Mend,
    MoveFirst,
    MovePart,
    RewriteId,
    TakePart,
)
from callprep_server.pruning.linking import is_foreign
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    BLANK,
    CALL,
    EMPTY,
    FLAWED,
    HAS_MEDIA,
    HOSTED,
    LATE_THINKING,
    MISORDERED,
    ONLY_REASONING,
    PREFILL,
    REASONING,
    REJECTED,
    RESULT,
    TEXTLESS,
    Message,
    Part,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.repair.media import leave_out_unreadable_media
from callprep_server.pruning.stage import Scan, Stage
from callprep_server.pruning.wording import UNKNOWN_OUTCOME

_BADLY_LINKED = 1 << 29  # Added to a message's flags where linking has found a fault in it.


def remove_orphans(stage: Stage, index: int, message: Message) -> None:
    """A result or an approval needs a call that is waiting for it."""
    orphans = [part for part in message.parts if part in stage.context.links.orphans]
    if orphans and stage.is_newest(index):
        orphans = [part for part in orphans if _repeats_a_result(stage, part)]
    stage.decisions.remove(orphans, pb.CAUSE_ORPHAN)


def _repeats_a_result(stage: Stage, part: Part) -> bool:
    first, text_of = stage.context.links.orphans[part], stage.context.content.text_of
    return first is not None and not part.media and text_of(first) == text_of(part)


def remove_unanswerable_calls(stage: Stage, index: int, message: Message) -> None:
    """An abandoned call goes if its result would be the provider's own, or cannot be text."""
    calls = [p for p in message.parts if p.kind == CALL and p.flags & (HOSTED | TEXTLESS)]
    abandoned = [call for call in calls if stage.link_of[call].abandoned]
    stage.decisions.remove(abandoned, pb.CAUSE_UNANSWERED_CALL)


def remove_foreign_hosted_calls(stage: Stage, index: int, message: Message) -> None:
    """Another provider's hosted call would arrive as a call with no result, or as an unknown id."""
    for part in message.parts:
        link = stage.link_of.get(part)
        link = link.needs if link and part.kind in (APPROVAL_REQUEST, APPROVAL_RESPONSE) else link
        if link and is_foreign(stage.profile, link):
            stage.decisions.remove([part], pb.CAUSE_INVALID_ID)


def remove_blank_text(stage: Stage, index: int, message: Message) -> None:
    """Claude rejects an empty text block, and a message that is only white space."""
    if stage.profile.rejects_blank_text:
        parts = message.parts
        rejected = [part for part in parts if part.flags & EMPTY and part.flags & BLANK]
        if all(part.flags & BLANK for part in parts):
            rejected.append(parts[0])
        stage.decisions.remove(rejected, pb.CAUSE_EMPTY)


def remove_blank_answer(stage: Stage, index: int, message: Message) -> None:
    """Some providers reject an assistant message that says nothing, as an aborted turn does."""
    says_nothing = all(part.flags & BLANK or part.kind == REASONING for part in message.parts)
    if stage.profile.rejects_blank_answers and message.role == ASSISTANT and says_nothing:
        stage.decisions.remove(message.parts, pb.CAUSE_EMPTY)


def remove_rejected_reasoning(stage: Stage, index: int, message: Message) -> None:
    """Reasoning that is unsigned, or another provider's, cannot be made acceptable."""
    rejected = [part for part in message.parts if part.flags & REJECTED]
    stage.decisions.remove(rejected, pb.CAUSE_SIGNATURE)


def remove_lone_reasoning(stage: Stage, index: int, message: Message) -> None:
    """Remove a message that is only reasoning, where the API needs content or calls."""
    stage.decisions.remove(message.parts, pb.CAUSE_EMPTY)


def mend_values(stage: Stage, index: int, message: Message) -> None:
    """The format has noted each value that this provider rejects, with what it would take."""
    mends = [
        Mend(pb.CAUSE_INVALID_VALUE, flaw.part, flaw.path, flaw.value) for flaw in message.flaws
    ]
    for mend in mends:
        if mend.part:
            stage.decisions.edit_part(mend.part, mend)
    if of_message := [mend for mend in mends if not mend.part]:
        stage.decisions.edit_message(index, of_message)


def unmark_old_prefill(stage: Stage, index: int, message: Message) -> None:
    """Only the last message may be a prefix of the answer."""
    if stage.profile.marks_prefill and not stage.is_newest(index):
        stage.decisions.edit_message(index, [MarkPrefill(pb.CAUSE_ORDER, False)])


def rewrite_ids(stage: Stage, index: int, message: Message) -> None:
    """A call whose id would be rejected gets a new one, and so does all that names it."""
    for part in stage.decisions.left(message.parts):
        link = stage.link_of.get(part)
        link = link.needs if link and part.kind == APPROVAL_REQUEST else link
        if link and link.new_id:
            stage.decisions.edit_part(part, RewriteId(pb.CAUSE_INVALID_ID, part, link.new_id))


def move_results_first(stage: Stage, index: int, message: Message) -> None:
    """Results stand ahead of their message's other content."""
    stage.decisions.edit_message(index, [MoveFirst(pb.CAUSE_ORDER, RESULT)])


def move_thinking_first(stage: Stage, index: int, message: Message) -> None:
    """A turn that has thinking starts with it."""
    stage.decisions.edit_message(index, [MoveFirst(pb.CAUSE_ORDER, REASONING)])


def answer_abandoned_calls(stage: Stage, index: int, message: Message) -> None:
    """A call that the conversation moved past gets its late result, or a stand-in for it."""
    decisions, added = stage.decisions, list[Edit]()
    for link in stage.context.links.abandoned_after.get(index, ()):
        if link.late_result:
            late = filter(None, (link.late_approval, link.late_result))
            added += [TakePart(pb.CAUSE_ORDER, part) for part in late]
        elif link.abandoned and (call := link.call):
            tokens = stage.context.content.count(RESULT, UNKNOWN_OUTCOME)
            cause, call_id = pb.CAUSE_UNANSWERED_CALL, link.new_id or call.id
            added.append(AddResult(cause, call, call_id, UNKNOWN_OUTCOME, tokens))
            decisions.charge(call, tokens)
    if added:
        decisions.edit_message(index, added)


def move_late_results(stage: Stage, index: int, message: Message) -> None:
    """A result that came after the conversation had moved on goes up to its call.

    Its approval goes with it. Left behind, that would have the SDK run the tool again.
    """
    for part in message.parts:
        link = stage.link_of.get(part)
        link = link.needs if link and part.kind == APPROVAL_RESPONSE else link
        if link and link.late_result and part in (link.late_result, link.late_approval):
            stage.decisions.edit_part(part, MovePart(pb.CAUSE_MOVED, part, link.step_end))


# In order, each with the flags of the messages that may need it.
REPAIRS: list[tuple[int, Callable[[Stage, int, Message], None]]] = [
    (_BADLY_LINKED, remove_orphans),
    (_BADLY_LINKED, remove_unanswerable_calls),
    (_BADLY_LINKED, remove_foreign_hosted_calls),
    (BLANK, remove_blank_text),
    (BLANK, remove_blank_answer),
    (REJECTED, remove_rejected_reasoning),
    (ONLY_REASONING, remove_lone_reasoning),
    (FLAWED, mend_values),
    (PREFILL, unmark_old_prefill),
    (HAS_MEDIA, leave_out_unreadable_media),
    (_BADLY_LINKED, rewrite_ids),
    (MISORDERED, move_results_first),
    (LATE_THINKING, move_thinking_first),
    (_BADLY_LINKED, answer_abandoned_calls),
    (_BADLY_LINKED, move_late_results),
]
_SUSPECT = reduce(or_, [flags for flags, _ in REPAIRS])


class MessageRepairs(Scan):
    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.has_provider

    def run(self, start: int) -> None:
        if self.context.links.faulty or self.context.outline.flags & _SUSPECT:
            super().run(start)

    def scan(self, start: int, stop: int) -> None:
        messages, faulty = self.messages, self.context.links.faulty
        for index in range(start, stop):
            message = messages[index]
            flags = message.flags | _BADLY_LINKED if index in faulty else message.flags
            if flags & _SUSPECT:
                for wanted, repair in REPAIRS:
                    if flags & wanted:
                        repair(self, index, message)
