"""The SDK's `reasoning` and `toolCalls` rules, as far as the provider allows them.

The rules count from the end of the history, so each run decides again for the last messages: those
in a rule's window or in the step in progress, and all that is linked to them.
"""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import Cause, Keep
from callprep_server.pruning.links import Link
from callprep_server.pruning.outline import (
    APPROVAL_REQUEST,
    APPROVAL_RESPONSE,
    ASSISTANT,
    BLANK,
    HAS_REASONING,
    REASONING,
    SYSTEM,
    TOOL,
    Message,
    Part,
    reasoning_spans,
)
from callprep_server.pruning.overruling import Overruling
from callprep_server.pruning.policy import Policy, ToolRule
from callprep_server.pruning.stage import Context, Stage

_MESSAGE = attrgetter("at")
# Messages. Once the open part of the history is this near, no checkpoint is made before it.
_SHORT_GAP = 32
_APPROVALS = (APPROVAL_REQUEST, APPROVAL_RESPONSE)


class Rules(Stage):
    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        policy = context.policy
        self._window = max([policy.keep_reasoning or 0, *(rule.keep for rule in policy.tool_rules)])
        self._open_from = 0  # From here on, a longer history may be decided otherwise.

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.keep_reasoning is not None or bool(policy.tool_rules)

    def run(self, start: int) -> None:
        messages, policy, end = self.messages, self.policy, len(self.messages)
        in_progress = self.step_in_progress() if policy.has_provider else end
        looks_at_turn = self.profile.signs_steps or self.profile.turns_open_with_thinking
        turn = self.turn_start() if looks_at_turn else end
        open_from = min(end - self._window, in_progress, turn)
        start = self._group_start(max(min(start - 1, open_from, self._open_from), 0))
        self._open_from = self._group_start(max(min(open_from, end - 1), 0))
        resume = self.decisions.take_back(start)
        if resume < start:
            start = self._group_start(resume)

        tail = messages[start:]
        has_reasoning = self.context.outline.flags & HAS_REASONING
        ruled: dict[Part, Cause] = {}
        if has_reasoning and policy.keep_reasoning is not None:
            self._remove_reasoning(tail[: max(len(tail) - policy.keep_reasoning, 0)], ruled)
        for rule in policy.tool_rules:
            self._remove_tools(tail, rule, ruled)
        kept: dict[Part, pb.KeepReason.ValueType] = {}
        if policy.has_provider and ruled:
            kept = Overruling(self, tail, ruled).run(messages[in_progress:], messages[turn:])
        if has_reasoning and policy.tool_rules:
            self._remove_dangling(tail, ruled, kept)
        self._record(resume, ruled, kept)

    def _record(
        self, start: int, ruled: dict[Part, Cause], kept: dict[Part, pb.KeepReason.ValueType]
    ) -> None:
        """Make the decisions from `start` on, with checkpoints up to where the next run starts."""
        decisions, end, open_from = self.decisions, len(self.messages), self._open_from
        parts = sorted([*ruled, *kept], key=_MESSAGE)
        first = bisect_left(parts, start, key=_MESSAGE)
        while start < end:
            if start > decisions.checkpoint_index:
                decisions.checkpoint(start)
            gap = open_from - start
            start = end if gap <= 0 else open_from if gap <= _SHORT_GAP else start + gap // 2
            last = bisect_left(parts, start, first, key=_MESSAGE)
            if block := parts[first:last]:
                decisions.remove_each({part: ruled[part] for part in block if part in ruled})
                for part in filter(kept.__contains__, block) if kept else ():
                    decisions.edit_part(part, Keep(pb.CAUSE_UNSPECIFIED, part, kept[part]))
            first = last

    def _group_start(self, start: int) -> int:
        """The latest point up to `start` that no link or step crosses."""
        messages, link_of = self.messages, self.link_of
        index = len(messages)
        while index > start > 0:
            index -= 1
            message = messages[index]
            for part in message.parts:
                if (link := link_of.get(part)) and link.first < start:
                    start = link.first
            if (
                index == start > 0
                and message.role in (ASSISTANT, TOOL)
                and messages[index - 1].role in (ASSISTANT, SYSTEM)
            ):
                start -= 1
        return start

    def _remove_reasoning(self, messages: Sequence[Message], ruled: dict[Part, Cause]) -> None:
        removed = self.decisions.removed
        for message in messages:
            if message.flags & HAS_REASONING and message.role == ASSISTANT:
                for part in message.parts:
                    if part.kind == REASONING and part not in removed:
                        ruled[part] = pb.CAUSE_REASONING_RULE

    def _remove_tools(
        self, messages: Sequence[Message], rule: ToolRule, ruled: dict[Part, Cause]
    ) -> None:
        link_of, removed, name_of = self.link_of, self.decisions.removed, self.context.links.name_of
        cutoff = max(len(messages) - rule.keep, 0)
        in_window: set[Link | None] = set()
        for message in messages[cutoff:]:
            for part in message.parts:
                if (link := link_of.get(part)) and part not in removed and part not in ruled:
                    in_window.add(link)
                    if part.kind in _APPROVALS:
                        in_window.add(link.needs)
        tools, spared = rule.tools, rule.spared
        selective = tools is not None or bool(spared)
        for message in messages[:cutoff]:
            for part in message.parts:
                link = link_of.get(part)
                if link is None or link in in_window or part in removed:
                    continue
                if selective:
                    is_approval = part.kind in _APPROVALS
                    name = link.needs.name if is_approval and link.needs else name_of(part)
                    # As in the SDK, what has no known tool goes under any rule.
                    if name and (name in spared or (tools is not None and name not in tools)):
                        continue
                ruled[part] = pb.CAUSE_TOOL_CALLS_RULE

    def _remove_dangling(
        self,
        messages: Sequence[Message],
        ruled: dict[Part, Cause],
        kept: dict[Part, pb.KeepReason.ValueType],
    ) -> None:
        """Reasoning goes when a rule has removed all that it led to."""
        removed, ignored = self.decisions.removed, BLANK if self.policy.has_provider else 0
        for reasoning, followers in reasoning_spans(messages, self.policy.itemized):
            lost_some = False
            for part in followers:
                if part in ruled or removed.get(part) == pb.CAUSE_TOOL_CALLS_RULE:
                    lost_some = True
                elif part not in removed and not part.flags & ignored:
                    break
            else:
                for part in reasoning if lost_some else ():
                    if part not in removed and part not in kept:
                        ruled.setdefault(part, pb.CAUSE_DANGLING_REASONING)
