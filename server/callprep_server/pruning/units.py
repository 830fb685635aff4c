"""Group a history into the units that a budget drops whole: steps and user messages.

A step is what the assistant said, its calls and their results. A user message goes with the last
step of its turn, so no answer outlives its question. A step waits for whatever later needs it.
"""

from collections.abc import Sequence
from sys import maxsize as never

from msgspec import Struct

from callprep_server.pruning.outline import (
    ASSISTANT,
    CALL,
    HOSTED,
    LOADS,
    MEDIA,
    PROTECTED,
    REASONING,
    RESULT,
    RIGID,
    SYSTEM,
    TOOL,
    USER,
    Link,
    Message,
    Part,
    Placed,
)
from callprep_server.pruning.policy import Budget, Policy
from callprep_server.pruning.profiles import Profile


class Unit(Struct, eq=False, gc=False):
    """Parts that are dropped together."""

    parts: list[Placed]
    due: int  # The last message that must be old before it may go; `never` if it is protected.
    superseded: int = -1  # For a user message, the index of the next one. -1 for a step.
    ripe: bool = False  # Whether the fold has counted it as old.


Member = tuple[int, Part, Unit]


class Units:
    """A history's units in the order that they go, and the parts that text can replace."""

    def __init__(
        self, messages: Sequence[Message], left: Sequence[int], policy: Policy, budget: Budget
    ) -> None:
        self.users: list[Unit] = []  # In the history's order.
        self.replaceable: list[Member] = []
        self.of_reasoning: dict[Part, Unit] = {}
        self._profile = policy.profile or Profile("")
        self._itemized = policy.itemized
        self._budget = budget
        self._steps: list[Unit] = []
        self._turn = 0  # How many steps precede the latest user message.
        if self._split(messages, left):
            self._postpone()
        dated = [unit for unit in (*self._steps, *self.users[:-1]) if unit.due != never]
        self.ordered = sorted(dated, key=lambda unit: unit.due)

    def _split(self, messages: Sequence[Message], left: Sequence[int]) -> bool:
        """Give each live part to a unit, and say whether any link leaves its step."""
        pinned_messages, pinned_tools = self._budget.pinned_messages, self._budget.pinned_tools
        anchors = self._profile.anchors_system_messages
        step = Unit([], 0)
        self._steps.append(step)
        latest = None
        started, far = 0, False
        tied = False  # Whether the next assistant message belongs to the same step.
        for index in left:
            message = messages[index]
            role, previous = message.role, messages[index - 1].role if index else SYSTEM
            if role == SYSTEM:
                if anchors and latest:
                    latest.due = never
                continue
            if (
                not (tied and previous == ASSISTANT)
                if role == ASSISTANT
                else role == TOOL and previous != ASSISTANT and previous != TOOL
            ):
                step, started, tied = Unit([], index), index, False
                self._steps.append(step)
                if anchors and latest and previous == SYSTEM:
                    step.due = never
            unit = self._user(index, message, step) if role == USER else step
            pinned = message.flags & PROTECTED or index in pinned_messages
            for part in message.parts:
                kind, link = part.kind, part.link
                if kind == REASONING:
                    tied = tied or self._itemized
                    self.of_reasoning[part] = unit
                if part.gone:
                    continue
                owner = step if link else unit
                owner.parts.append((index, part))
                held = pinned or (link and part.name in pinned_tools)
                if held or (link and link.flags):
                    owner.due = never
                elif owner.due < index:
                    owner.due = index
                if link:
                    tied = tied or (kind == CALL and not part.flags & HOSTED)
                    far = far or link.first < started
                if (kind == RESULT or (kind == MEDIA and owner.due != never)) and not (
                    held or part.flags & (RIGID | HOSTED | LOADS)
                ):
                    self.replaceable.append((index, part, owner))
            if message.answers and step.due < index:
                step.due = index
            latest = unit
        return far

    def _user(self, index: int, message: Message, step: Unit) -> Unit:
        """Start the unit of a user message, which ends the turn of the one before."""
        said = linked = False
        for part in message.parts:
            if part.link:
                linked = True
            elif not part.gone:
                said = True
        if not said:
            return step
        if message.flags & PROTECTED:
            return Unit([], never)
        if self.users:
            last = self.users[-1]
            last.superseded = index
            last.due = max(last.due, index if linked else index - 1)
            if self._profile.calls_follow_user:
                last.due = max([last.due, *(each.due for each in self._steps[self._turn :])])
        self._turn = len(self._steps)
        self.users.append(Unit([], index if self.users else never, never))
        return self.users[-1]

    def _postpone(self) -> None:
        """Make steps that share a link, or whose call another needs, wait for the latest."""
        holders: dict[Link | None, list[Unit]] = {}
        for step in self._steps:
            for _, part in step.parts:
                if part.link:
                    holders.setdefault(part.link, []).append(step)
        dated: set[Unit] = set()
        for latest in sorted(self._steps, key=lambda step: step.due, reverse=True):
            stack = [latest]
            while stack:
                if (step := stack.pop()) in dated:
                    continue
                dated.add(step)
                step.due = latest.due
                for _, part in step.parts:
                    if part.link:
                        stack += holders.pop(part.link, ())
                        stack += holders.pop(part.link.needs, ())
