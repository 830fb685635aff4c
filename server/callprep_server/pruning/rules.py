"""The SDK's `reasoning` and `toolCalls` rules, and the provider's right to overrule them."""

from collections.abc import Hashable, Sequence

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    BLANK,
    CALL,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    LOADS,
    REASONING,
    REFERENCE,
    SIGNED,
    STAYS,
    SYSTEM,
    TEXT,
    TOOL,
    USER,
    Link,
    Message,
    Part,
    spans,
)
from callprep_server.pruning.policy import Policy, ToolRule
from callprep_server.pruning.profiles import Profile

_RULED = frozenset({pb.CAUSE_REASONING_RULE, pb.CAUSE_TOOL_CALLS_RULE, pb.CAUSE_DANGLING_REASONING})
_APPROVALS = (APPROVAL_REQUEST, APPROVAL_RESPONSE)


def forget(messages: Sequence[Message]) -> None:
    """Take back what the rules decided for these messages."""
    for message in messages:
        if message.altered:
            for part in message.parts:
                part.kept = pb.KEEP_REASON_UNSPECIFIED
                if part.gone in _RULED:
                    part.gone = STAYS


def apply(messages: Sequence[Message], policy: Policy, in_progress: int, reasons: bool) -> None:
    """Apply the rules to the end of a history, from a point that no link or step crosses.

    The step in progress starts at `in_progress`, which is past the end if there is none.
    `reasons` says whether the history has any reasoning.
    """
    if reasons and policy.keep_reasoning is not None:
        _remove_reasoning(messages[: max(len(messages) - policy.keep_reasoning, 0)])
    for rule in policy.tool_rules:
        _remove_tools(messages, rule)
    if policy.profile:
        _Keeper(messages, policy.profile, policy.itemized).keep(in_progress)
    if reasons and policy.tool_rules:
        _remove_dangling(messages, policy)


def settled_before(messages: Sequence[Message], start: int) -> int:
    """The latest point up to `start` that no link or step crosses."""
    index = len(messages)
    while index > start:
        index -= 1
        message = messages[index]
        for part in message.parts:
            if part.link and part.link.first < start:
                start = part.link.first
        if (
            index == start > 0
            and message.role in (ASSISTANT, TOOL)
            and messages[index - 1].role in (ASSISTANT, SYSTEM)
        ):
            start -= 1
    return start


def turn_start(messages: Sequence[Message]) -> int:
    """The index of the last user message with text, or 0."""
    for index in range(len(messages) - 1, 0, -1):
        message = messages[index]
        if message.role == USER and any(p.kind == TEXT and not p.gone for p in message.parts):
            return index
    return 0


def _remove_reasoning(messages: Sequence[Message]) -> None:
    for message in messages:
        if message.role == ASSISTANT:
            for part in message.parts:
                if part.kind == REASONING and not part.gone:
                    part.gone = pb.CAUSE_REASONING_RULE
                    message.altered = True


def _remove_tools(messages: Sequence[Message], rule: ToolRule) -> None:
    cutoff = max(len(messages) - rule.keep, 0)
    in_window: set[Link | None] = set()
    for message in messages[cutoff:]:
        for part in message.parts:
            if part.link and not part.gone:
                in_window.add(part.link)
                if part.kind in _APPROVALS:
                    in_window.add(part.link.needs)
    tools, spared = rule.tools, rule.spared
    selective = tools is not None or bool(spared)
    for message in messages[:cutoff]:
        for part in message.parts:
            link = part.link
            if link is None or part.gone or link in in_window:
                continue
            if selective:
                name = link.needs.name if link.needs and part.kind in _APPROVALS else part.name
                # As in the SDK, what has no known tool goes under any rule.
                if name and (name in spared or (tools is not None and name not in tools)):
                    continue
            part.gone = pb.CAUSE_TOOL_CALLS_RULE
            message.altered = True


def _remove_dangling(messages: Sequence[Message], policy: Policy) -> None:
    """Reasoning goes when a rule has removed all that it led to."""
    ignored = BLANK if policy.profile else 0
    for reasoning, followers in spans(messages, 0, policy.itemized):
        ruled = False
        for _, part in followers:
            if part.gone == pb.CAUSE_TOOL_CALLS_RULE:
                ruled = True
            elif not part.gone and not part.flags & ignored:
                break
        else:
            for index, part in reasoning if ruled else ():
                if not part.gone and not part.kept:
                    part.gone = pb.CAUSE_DANGLING_REASONING
                    messages[index].altered = True


class _Keeper:
    """Brings back what a rule removed but the provider needs.

    Removed parts are filed in groups; a part that stays calls back each group that it needs.
    """

    def __init__(self, messages: Sequence[Message], profile: Profile, itemized: bool) -> None:
        self._messages = messages
        self._profile = profile
        self._itemized = itemized
        self._groups: dict[Hashable, list[Part]] = {}
        self._wants: dict[Part, list[Hashable]] = {}
        self._staying: list[Part] = []

    def keep(self, in_progress: int) -> None:
        groups = self._groups
        for message in self._messages:
            for part in message.parts:
                if link := part.link:
                    if not part.gone:
                        self._staying.append(part)
                    elif link.flags & LOADS:
                        self._restore(part, pb.KEEP_REASON_LOADS_TOOLS)
                    elif link.flags & REFERENCE:
                        self._restore(part, pb.KEEP_REASON_CALL_ON_SERVER)
                    else:
                        groups.setdefault(link, []).append(part)
        for message in self._messages[in_progress:]:
            for part in message.parts:
                self._restore(part, pb.KEEP_REASON_STEP_IN_PROGRESS)
                for member in groups.pop(part.link, ()):
                    self._restore(member, pb.KEEP_REASON_STEP_IN_PROGRESS)
        if self._profile.anchors_system_messages:
            self._keep_beside_system_messages()
        if self._profile.pairs_reasoning_items:
            self._tie_reasoning_items()
        if self._profile.calls_need_reasoning:
            self._tie_reasoning_to_calls()
        if self._profile.signs_steps:
            self._tie_signed_steps()
        while self._staying:
            part = self._staying.pop()
            wanted = self._wants.get(part, [])
            if part.link:
                wanted = [part.link, part.link.needs, *wanted]
            for key in wanted:
                for member in groups.pop(key, ()):
                    self._restore(member, pb.KEEP_REASON_NEEDED_BY_KEPT)

    def _restore(self, part: Part, reason: pb.KeepReason.ValueType) -> None:
        if part.gone in _RULED:
            part.gone, part.kept = STAYS, reason
            self._staying.append(part)

    def _tie(self, parts: Sequence[Part], needed: list[Part]) -> None:
        """While any of `parts` stays, all of `needed` does."""
        key = object()
        self._groups[key] = needed
        for part in parts:
            self._wants.setdefault(part, []).append(key)
            if not part.gone and not part.link:
                self._staying.append(part)

    def _keep_beside_system_messages(self) -> None:
        for before, after in zip(self._messages, self._messages[1:], strict=False):
            if before.role == TOOL and after.role == SYSTEM:
                needed = before.parts
            elif before.role == SYSTEM and after.role == ASSISTANT:
                has_text = any(p.kind == TEXT and not p.flags & BLANK for p in after.parts)
                needed = [] if has_text else [part for part in after.parts if part.link]
            else:
                continue
            for part in needed:
                self._restore(part, pb.KEEP_REASON_NEEDED_BY_KEPT)

    def _tie_reasoning_items(self) -> None:
        """A hosted item cannot lose its id, so it needs its reasoning, and that the next item."""
        for reasoning, followers in spans(self._messages, 0, self._itemized):
            stored = [part for _, part in reasoning if part.flags & ITEM_ID]
            hosted = [
                p for _, p in followers if p.flags & (HOSTED | KEEPS_ID) and p.flags & ITEM_ID
            ]
            if stored and hosted:
                self._tie(hosted, [*stored, followers[0][1]])

    def _tie_reasoning_to_calls(self) -> None:
        for reasoning, followers in spans(self._messages, 0, self._itemized):
            calls = [part for _, part in followers if part.kind == CALL]
            self._tie(calls, [part for _, part in reasoning])

    def _tie_signed_steps(self) -> None:
        for message in self._messages[turn_start(self._messages) :]:
            if message.role == ASSISTANT and any(part.flags & SIGNED for part in message.parts):
                calls = [part for part in message.parts if part.kind == CALL]
                self._tie(calls, [p for p in message.parts if p.link or p.flags & SIGNED])
