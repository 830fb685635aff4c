"""Keep what a rule would remove but the provider needs.

The parts that the rules would remove are put in groups. A part that stays restores each group that
it needs, and those parts restore the groups that they need in turn.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.edits import Cause
from callprep_server.pruning.outline import (
    ASSISTANT,
    BLANK,
    CALL,
    HOSTED,
    ITEM_ID,
    KEEPS_ID,
    LOADS_TOOLS,
    REASONING,
    REFERENCE,
    SIGNED,
    SYSTEM,
    TEXT,
    TOOL,
    Message,
    Part,
    reasoning_spans,
)
from callprep_server.pruning.stage import Stage


class Overruling:
    """One look at what the rules would remove from the last `messages` of a history."""

    def __init__(self, stage: Stage, messages: Sequence[Message], ruled: dict[Part, Cause]) -> None:
        self._messages = messages
        self._ruled = ruled
        self._removed = stage.decisions.removed
        self._link_of = stage.link_of
        self._profile = stage.profile
        self._itemized = stage.policy.itemized
        self._kept: dict[Part, pb.KeepReason.ValueType] = {}
        self._groups: dict[Hashable, list[Part]] = {}
        self._needs: dict[Part, list[Hashable]] = {}
        self._staying: list[Part] = []

    def run(
        self, step_in_progress: Sequence[Message], turn: Sequence[Message]
    ) -> dict[Part, pb.KeepReason.ValueType]:
        """Take what must stay out of `ruled`, and return it with the reasons."""
        groups, link_of = self._groups, self._link_of
        self._group_by_link()
        for message in step_in_progress:
            for part in message.parts:
                self._keep(part, pb.KEEP_REASON_STEP_IN_PROGRESS)
                for member in groups.pop(link_of.get(part), ()):
                    self._keep(member, pb.KEEP_REASON_STEP_IN_PROGRESS)
        if self._profile.anchors_system_messages:
            self._keep_beside_system_messages()
        if self._profile.pairs_reasoning_items:
            self._tie_reasoning_items()
        if self._profile.calls_need_reasoning:
            self._tie_reasoning_to_calls()
        if self._profile.signs_steps:
            self._tie_signed_steps(turn)
        self._keep_what_is_needed()
        if self._profile.turns_open_with_thinking and step_in_progress:
            self._keep_opening_thinking(turn)
            self._keep_what_is_needed()
        return self._kept

    def _keep_what_is_needed(self) -> None:
        groups, link_of = self._groups, self._link_of
        while self._staying:
            part = self._staying.pop()
            needed = self._needs.get(part, [])
            if link := link_of.get(part):
                needed = [link, link.needs, *needed]
            for key in needed:
                for member in groups.pop(key, ()):
                    self._keep(member, pb.KEEP_REASON_NEEDED_BY_KEPT)

    def _group_by_link(self) -> None:
        groups, link_of, ruled = self._groups, self._link_of, self._ruled
        for message in self._messages:
            for part in message.parts:
                if (link := link_of.get(part)) is None:
                    continue
                if part not in ruled:
                    if part not in self._removed:
                        self._staying.append(part)
                elif link.flags & LOADS_TOOLS:
                    self._keep(part, pb.KEEP_REASON_LOADS_TOOLS)
                elif link.flags & REFERENCE:
                    self._keep(part, pb.KEEP_REASON_CALL_ON_SERVER)
                else:
                    groups.setdefault(link, []).append(part)

    def _keep(self, part: Part, reason: pb.KeepReason.ValueType) -> None:
        if self._ruled.pop(part, None):
            self._kept[part] = reason
            self._staying.append(part)

    def _tie(self, parts: Sequence[Part], needed: list[Part]) -> None:
        """While any of `parts` stays, all of `needed` does."""
        key = object()
        self._groups[key] = needed
        for part in parts:
            self._needs.setdefault(part, []).append(key)
            if not (part in self._link_of or part in self._ruled or part in self._removed):
                self._staying.append(part)

    def _keep_beside_system_messages(self) -> None:
        for before, after in pairwise(self._messages):
            if before.role == TOOL and after.role == SYSTEM:
                needed = before.parts
            elif before.role == SYSTEM and after.role == ASSISTANT:
                has_text = any(p.kind == TEXT and not p.flags & BLANK for p in after.parts)
                needed = [] if has_text else [p for p in after.parts if p in self._link_of]
            else:
                continue
            for part in needed:
                self._keep(part, pb.KEEP_REASON_NEEDED_BY_KEPT)

    def _tie_reasoning_items(self) -> None:
        """Tie a hosted item to its reasoning, and that reasoning to the item right after it.

        A hosted item cannot lose its id, and with its id the provider demands both.
        """
        for reasoning, followers in reasoning_spans(self._messages, self._itemized):
            stored = [part for part in reasoning if part.flags & ITEM_ID]
            hosted = [p for p in followers if p.flags & (HOSTED | KEEPS_ID) and p.flags & ITEM_ID]
            if stored and hosted:
                self._tie(hosted, [*stored, followers[0]])

    def _tie_reasoning_to_calls(self) -> None:
        for reasoning, followers in reasoning_spans(self._messages, self._itemized):
            every = self._profile.keeps_all_reasoning
            users = [p for p in followers if p.kind == CALL or (every and not p.flags & BLANK)]
            self._tie(users, reasoning)

    def _keep_opening_thinking(self, turn: Sequence[Message]) -> None:
        """An open tool loop keeps the thinking of its first kept step, or its opening step."""
        opening: list[Part] = []
        for message in turn:
            parts = [part for part in message.parts if part not in self._removed]
            thinking = [part for part in parts if part.kind == REASONING]
            if thinking and not opening:
                opening = parts
            if any(part.kind == CALL and part not in self._ruled for part in parts):
                for part in thinking or opening:
                    self._keep(part, pb.KEEP_REASON_NEEDED_BY_KEPT)
                return

    def _tie_signed_steps(self, turn: Sequence[Message]) -> None:
        for message in turn:
            if message.role == ASSISTANT and message.flags & SIGNED:
                calls = [part for part in message.parts if part.kind == CALL]
                self._tie(
                    calls, [p for p in message.parts if p in self._link_of or p.flags & SIGNED]
                )
