"""Put the roles in an order that the provider takes, by merging messages or adding a short one."""

from abc import abstractmethod
from collections.abc import Iterator

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import (
    AddMessage,
    MakeUser,
    MergeInto,
    MovePart,
    TakeMessage,
    TakePart,
)
from callprep_server.pruning.outline import (
    ASSISTANT,
    HOSTED,
    LATE_SYSTEM,
    MEDIA,
    RESULT,
    SYSTEM,
    TEXT,
    TOOL,
    USER,
    Message,
    Part,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Context, Problem, Scan
from callprep_server.pruning.wording import ASSISTANT_TURN, USER_TURN

_NOBODY = -1


class _Notes(Struct, gc=False):
    role: int = _NOBODY  # The role of the last message that is sent.
    index: int = -1  # The index of the message that it is, or is part of.
    system: int = -1  # The system message that the history starts with, if any.
    begun: bool = False  # There has been more than system text.
    run: list[int] = []  # The latest messages in a row of the kind that the stage looks for.
    problems: list[Problem] = []


class _Turns(Scan):
    """Goes over the messages that are sent, each with the one before it."""

    notes_type = _Notes
    notes: _Notes

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        self._taken: dict[int, list[TakeMessage]] = {}

    def scan(self, start: int, stop: int) -> None:
        notes, roles_sent, visit = self.notes, self.roles_sent, self.visit
        messages, removed, edits = self.messages, self.decisions.removed, self.decisions.edits
        for index in range(start, stop):
            parts = messages[index].parts
            if len(parts) == 1 and parts[0] in removed and index not in edits:
                continue  # Most of a pruned history, and quicker to see here.
            if roles := roles_sent(index):
                notes.index, notes.role = visit(index, roles[0], roles[1])
                if not notes.begun:
                    notes.begun = notes.role != SYSTEM
        while self._taken:
            self.decisions.edit_message(*self._taken.popitem())

    @abstractmethod
    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        """Handle one message, given the first and last role sent in its place.

        Return the index and the role of the message that now ends the history so far.
        """

    def merge(self, index: int, into: int) -> None:
        """Make a message, with all that is added to it, part of an earlier one."""
        self.decisions.edit_message(index, [MergeInto(pb.CAUSE_MOVED, into)])
        self._taken.setdefault(into, []).append(TakeMessage(pb.CAUSE_ORDER, index))

    def report(self, index: int, fault: str) -> None:
        """Name a message that stays in the wrong place."""
        self.notes.problems.append(Problem(pb.PROBLEM_KIND_ORDER, index, fault))

    def problems(self, final: Decisions) -> Iterator[Problem]:
        return iter(self.notes.problems)


class SystemMessages(_Turns):
    """Merge the leading system messages, and turn a later one into a user message where it stands.

    Moving it up would change the start of the prompt, and so lose the whole prompt cache.
    """

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.system_messages != "anywhere"

    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        notes, allowed = self.notes, self.profile.system_messages
        if first != SYSTEM or not _is_plain(self.messages[index]):
            return index, last
        if notes.role == _NOBODY:
            notes.system = index
            return index, last
        if allowed != "one" and (
            not notes.begun or (allowed == "after-user" and notes.role in (USER, SYSTEM))
        ):
            return index, last
        if notes.begun or notes.system < 0:
            self.decisions.edit_message(index, [MakeUser(pb.CAUSE_ORDER)])
            return index, USER
        self.merge(index, notes.system)
        return notes.index, notes.role


class SystemMessagesAfterCuts(SystemMessages):
    """Repair system messages again, since a cut can remove the user message before one."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.system_messages == "after-user" and policy.budget is not None


class MissingTurns(_Turns):
    """Add a short turn where the provider wants one that nobody took."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.starts_with_user or policy.profile.replies_to_results

    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        notes, profile, message = self.notes, self.profile, self.messages[index]
        if profile.starts_with_user and not notes.begun and first == ASSISTANT:
            if not self.policy.calls_on_server:
                self.add(index, USER, USER_TURN, self.decisions.left(message.parts)[-1])
        elif profile.replies_to_results and first == USER:
            if self.has_results(message):
                self.split(index)
            elif notes.role == TOOL:
                self.add(notes.index, ASSISTANT, ASSISTANT_TURN, self._last_result(notes.index))
        return index, last

    def split(self, index: int) -> None:
        """Move results up out of a message that says more, and reply to them."""
        decisions, before = self.decisions, self.notes.index
        if before < 0 or index in self.context.links.abandoned_after:
            self.report(index, "the model takes no text beside results")
            return
        results = [p for p in decisions.in_place(self.messages[index].parts) if p.kind == RESULT]
        for part in results:
            decisions.edit_part(part, MovePart(pb.CAUSE_MOVED, part, before))
        decisions.edit_message(before, [TakePart(pb.CAUSE_ORDER, part) for part in results])
        self.add(before, ASSISTANT, ASSISTANT_TURN, results[-1])

    def add(self, index: int, role: int, text: str, anchor: Part) -> None:
        """Add a turn, which is sent and paid for as long as `anchor` is."""
        tokens = self.context.content.count(TEXT, text)
        added = AddMessage(pb.CAUSE_ORDER, role, text, tokens, anchor, before=role == USER)
        self.decisions.edit_message(index, [added])
        self.decisions.charge(anchor, tokens)

    def _last_result(self, index: int) -> Part:
        """The last result that is sent in or after the message, or the call that it is for."""
        links = self.context.links.abandoned_after.get(index, ())
        calls = [link.call for link in links if link.call and (link.abandoned or link.late_result)]
        return self.decisions.left([*self.messages[index].parts, *calls])[-1]


class MissingTurnsAfterCuts(MissingTurns):
    """What a cut leaves missing is only reported, since a new turn might break the budget."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return super().applies(policy) and policy.budget is not None

    def add(self, index: int, role: int, text: str, anchor: Part) -> None:
        needed = "a user message before" if role == USER else "an assistant message after"
        self.report(index, f"the model needs {needed} this one, and the budget has cut it")

    def split(self, index: int) -> None:
        """Do nothing: `MissingTurns` has split or reported the message before the cuts."""


class Neighbours(_Turns):
    """Merge adjacent messages that the provider wants as one."""

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.alternates_roles or policy.profile.joins_results

    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        if self._belongs_to_last(self.messages[index], first):
            self.merge(index, self.notes.index)
            return self.notes.index, last
        return index, last

    def _belongs_to_last(self, message: Message, role: int) -> bool:
        profile, before = self.profile, self.notes.role
        if self.policy.results_are_users and before in (USER, TOOL) and role in (USER, TOOL):
            is_answer = not _is_bare(message) and (role == TOOL or self.has_results(message))
            return profile.alternates_roles or (before == TOOL and is_answer)
        if not profile.alternates_roles or role != before or role not in (USER, ASSISTANT):
            return False
        # Calls and reasoning that are items of their own cannot join a message.
        both = (message, self.messages[self.notes.index])
        return not self.policy.itemized or all(map(_is_plain, both))


class TextBeforeCalls(_Turns):
    """Merge assistant text with the calls after it.

    Gemini wants calls to follow a user message or results.
    """

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.calls_follow_user and not policy.itemized

    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        notes, message = self.notes, self.messages[index]
        speaks = first == ASSISTANT and not _is_bare(message)
        if speaks and last == ASSISTANT and not self.has_calls(message, HOSTED):
            notes.run.append(index)
        elif notes.run:
            if speaks and self.has_calls(message, HOSTED):
                for later in (*notes.run[1:], index):
                    self.merge(later, notes.run[0])
            notes.run = []
        return index, last


class SystemPlacement(_Turns):
    """A late system message speaks as the user, unless it is between the user and Claude."""

    needs = LATE_SYSTEM

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.profile.anchors_system_messages

    def visit(self, index: int, first: int, last: int) -> tuple[int, int]:
        notes = self.notes
        if first == SYSTEM and notes.role == ASSISTANT:
            return index, USER if self._make_user(index) else last
        if notes.role == SYSTEM and notes.begun and first in (USER, TOOL):
            for earlier in notes.run:
                self._make_user(earlier)
        if first == SYSTEM:
            notes.run.append(index)
        elif notes.run:
            notes.run = []
        return index, last

    def _make_user(self, index: int) -> bool:
        if is_plain := _is_plain(self.messages[index]):
            self.decisions.edit_message(index, [MakeUser(pb.CAUSE_ORDER)])
        else:
            self.report(
                index, "a system message must stand between a user and an assistant message"
            )
        return is_plain


def _is_bare(message: Message) -> bool:
    """Whether it is a part that stands for a message. Google's SDK groups those itself."""
    return bool(message.parts) and not message.parts[0].slot


def _is_plain(message: Message) -> bool:
    return all(part.kind in (TEXT, MEDIA) for part in message.parts)
