"""What the stages have in common: what they may read, and how they go over a history."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from typing import Any, ClassVar, Protocol

from msgspec import Struct, field

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget.ledger import Ledger
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import AddMessage, AddResult, MakeUser, MergeInto, TakePart
from callprep_server.pruning.links import Links
from callprep_server.pruning.outline import (
    ASSISTANT,
    BLANK,
    CALL,
    REASONING,
    RESULT,
    TEXT,
    TOOL,
    USER,
    Kind,
    Message,
    Outline,
    Part,
    is_call_point,
    run_start,
)
from callprep_server.pruning.policy import Policy

_CHECKPOINT_GAP = 8  # The fewest messages between two checkpoints.


class Content(Protocol):
    """Read-only access to what an outline does not hold."""

    counts: bool  # If not, every count is 0, and there is no budget.
    base_tokens: int  # The tokens of the request without its messages.
    empty_message_tokens: int
    tool_names: Set[str]  # The tools that the request is seen to declare.

    def matches(self, index: int, pattern: re.Pattern[bytes]) -> bool:
        """Whether the pattern occurs in a message's bytes. That is far quicker than reading it."""

    def text_of(self, part: Part) -> str:
        """Text, reasoning, a call's input or a result's output. A file stands as `PLACEHOLDER`."""

    def tokens_with(self, part: Part, text: str) -> int:
        """The tokens of a part, if the text were its content."""

    def count(self, kind: Kind, text: str) -> int:
        """The tokens of a result, or else of a text part, that holds just this text."""


class Problem(Struct, frozen=True, gc=False):
    """A fault that is left in a request."""

    kind: pb.ProblemKind.ValueType
    index: int | None  # The index of its message. None: the fault is in the whole request.
    description: str


class Context(Struct, frozen=True, gc=False):
    """All that a stage may read, apart from decisions."""

    outline: Outline
    links: Links
    policy: Policy
    content: Content
    # Messages for which something was decided because they were the newest.
    decided_as_newest: set[int] = set()
    ledger: Ledger = field(default_factory=Ledger)


class Stage(ABC):
    """One job of the engine, done for one history."""

    # Flags that must all have occurred in the history for the stage to have anything to do.
    needs: ClassVar[int] = 0
    # Whether it reads messages' bytes, which a moved cache marker changes.
    reads_sizes: ClassVar[bool] = False
    # A stage that must remember something from one message to the next names a struct for it here.
    # It then has one in `notes`, which goes back with its decisions when the history does.
    notes_type: ClassVar[type[Struct] | None] = None
    notes: Any

    def __init__(self, context: Context, decisions: Decisions) -> None:
        self.context = context
        self.decisions = decisions
        self.messages = context.outline.messages
        self.policy = context.policy
        self.profile = context.policy.profile
        self.link_of = context.links.of
        if self.notes_type:
            self.notes = self.notes_type()
            decisions.keep_notes(self.notes)

    @classmethod
    @abstractmethod
    def applies(cls, policy: Policy) -> bool:
        """Whether histories under this policy go through the stage."""

    @abstractmethod
    def run(self, start: int) -> None:
        """Decide for the messages from `start` on. What was decided before them stands."""

    def has_calls(self, message: Message, ignoring: int = 0) -> bool:
        """Whether a call without the flags `ignoring` is left in the message."""
        removed = self.decisions.removed
        for part in message.parts:
            if part.kind == CALL and part not in removed and not part.flags & ignoring:
                return True
        return False

    def problems(self, final: Decisions) -> Iterable[Problem]:
        """The faults that the stage could not mend, and the `final` decisions have not either."""
        return ()

    def has_results(self, message: Message) -> bool:
        """Whether a result is sent in the message."""
        return any(part.kind == RESULT for part in self.decisions.in_place(message.parts))

    def is_newest(self, index: int) -> bool:
        """Whether this is the last message, of which no repair may remove content.

        Once it no longer is, the engine has all stages decide for it again.
        """
        if index < len(self.messages) - 1:
            return False
        self.context.decided_as_newest.add(index)
        return True

    def roles_sent(self, index: int) -> tuple[int, int] | None:
        """The first and last role of what is sent in the message's place. None: nothing is."""
        message, decisions = self.messages[index], self.decisions
        if index not in decisions.edits and index not in self.context.links.faulty:
            return (message.role, message.role) if decisions.is_live(message) else None
        roles = [message.role] if decisions.is_live(message) else []
        if roles and index in self.context.links.faulty:
            in_place, left = decisions.in_place(message.parts), decisions.left(message.parts)
            if in_place != left and all(part.flags & BLANK for part in in_place):
                roles = []
        for edit in filter(decisions.stands, decisions.edits.get(index, ())):
            if type(edit) is MergeInto:
                return None
            if type(edit) is MakeUser and roles:
                roles[0] = USER
            elif type(edit) is AddResult or type(edit) is TakePart:
                roles += [] if roles == [USER] else [TOOL]
            elif type(edit) is AddMessage:
                roles.insert(0 if edit.before else len(roles), edit.role)
        return (roles[0], roles[-1]) if roles else None

    def turn_start(self) -> int:
        """The index of the last user message with text, or 0."""
        removed = self.decisions.removed_earlier
        for index in reversed(self.context.outline.users):
            for part in self.messages[index].parts:
                if part.kind == TEXT and part not in removed:
                    return index
        return 0

    def step_in_progress(self) -> int:
        """Where the last run of assistant messages starts if it has calls, or else the end."""
        messages, removed = self.messages, self.decisions.removed_earlier
        for index in range(len(messages) - 1, -1, -1):
            message = messages[index]
            if message.role != ASSISTANT:
                continue
            for part in message.parts:
                if part.kind != REASONING and part not in removed:
                    break
            else:
                continue
            start = run_start(messages, index)
            for each in messages[start : index + 1]:
                for part in each.parts:
                    if part.kind == CALL and part not in removed:
                        return start
            break
        return len(messages)


class Scan(Stage):
    """A stage that reads the messages in order, and can go back to a checkpoint between them.

    Checkpoints lie closer together towards the end, so a long history has few of them, and going
    back by some messages means reading about twice as many again.
    """

    def run(self, start: int) -> None:
        messages, decisions, end = self.messages, self.decisions, len(self.messages)
        while start < end:
            if (
                start - decisions.checkpoint_index >= _CHECKPOINT_GAP
                and messages[start - 1].role != ASSISTANT
                and self.can_checkpoint()
            ):
                decisions.checkpoint(start)
            half = (end - start) // 2
            stop = end if half < _CHECKPOINT_GAP else _call_point_from(messages, start + half)
            self.scan(start, stop)
            start = stop

    def can_checkpoint(self) -> bool:
        """Whether the stage's notes can be brought back to what they are now."""
        return True

    @abstractmethod
    def scan(self, start: int, stop: int) -> None:
        """Go over the next messages. They end at a call point or with the history."""


def _call_point_from(messages: Sequence[Message], index: int) -> int:
    end = len(messages)
    while index < end and not is_call_point(messages, index):
        index += 1
    return min(index, end)
