"""The stage that finds the cut points, by adding up sizes in arrival order."""

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget.landmarks import LONGEST_POINTER, earlier_result, find_landmarks
from callprep_server.pruning.budget.notes import split_notes
from callprep_server.pruning.budget.points import cut_point
from callprep_server.pruning.budget.replacements import charge_on, replacement_of, text_of
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.edits import Recall
from callprep_server.pruning.outline import (
    CALL,
    HAS_REASONING,
    HOSTED,
    LOADS_TOOLS,
    PROTECTED,
    REASONING,
    RESULT,
    SYSTEM,
    TEXTLESS,
    Message,
    Part,
    is_call_point,
)
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Context, Scan
from callprep_server.pruning.wording import EARLIER_OUTPUT


class Reckoning(Scan):
    """Keeps the ledger. It cuts nothing, and never learns what a cut really came to."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        assert context.policy.budget
        self._budget, self._ledger = context.policy.budget, context.ledger
        self._ledger.reckoned = context.content.base_tokens
        decisions.keep_notes(self._ledger, self._ledger.landmarks)

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.budget is not None

    def run(self, start: int) -> None:
        super().run(start)
        ledger, end = self._ledger, len(self.messages)
        is_over = ledger.reckoned > self._budget.tokens
        if is_over or ledger.point:
            find_landmarks(self, end)
        ledger.point_at_end = cut_point(self, end) if is_over else None

    def scan(self, start: int, stop: int) -> None:
        messages, ledger, budget, weigh = (
            self.messages,
            self._ledger,
            self._budget,
            self.decisions.weigh,
        )
        sums, held = ledger.sums, ledger.held
        pins_tools = budget.pinned_tools or budget.pinned_latest
        for index in range(start, stop):
            if ledger.reckoned > budget.tokens and is_call_point(messages, index):
                find_landmarks(self, index)
                ledger.point = cut_point(self, index)
                ledger.reckoned = ledger.point.target
            message = messages[index]
            parts = message.parts
            for part in parts:
                if part.kind == RESULT and part.tokens <= LONGEST_POINTER:
                    self._repeat_what_it_points_to(part)
            if (
                message.flags & HAS_REASONING
                and ledger.point
                and self.profile.binds_thinking_to_prefix
            ):
                parts = [part for part in parts if part.kind != REASONING]  # The cut has voided it.
            tokens = weigh(parts)
            ledger.reckoned += tokens
            sums.append(sums[-1] + tokens)
            if (
                message.role == SYSTEM
                or message.flags & (PROTECTED | LOADS_TOOLS)
                or index in budget.pinned_messages
            ):
                held.append(held[-1] + tokens)
            else:
                held.append(held[-1] + self._pinned_in(message) if pins_tools else held[-1])

    def _pinned_in(self, message: Message) -> int:
        """By how many tokens the pinned tools' calls and results grow with this message."""
        latest, growth = self._ledger.latest_pins, 0
        for part in message.parts:
            name, tokens = self.context.links.name_of(part), self.decisions.weigh([part])
            if name in self._budget.pinned_tools:
                growth += tokens
            elif name in self._budget.pinned_latest:
                tokens -= latest.get(name, 0) if part.kind == CALL else 0
                self.decisions.note(latest, name, latest.get(name, 0) + tokens)
                growth += tokens
        return growth

    def _repeat_what_it_points_to(self, result: Part) -> None:
        """Repeat the earlier output, which may be cut, in a result that says "unchanged".

        The tool will not send it again. Repeating it here keeps the prompt cache, which bringing it
        back in its old place would not.
        """
        earlier, point = earlier_result(self, result), self._ledger.point
        if not (earlier and point and earlier.at < point.unread_from):
            return
        decisions = self.decisions
        if result.flags & (HOSTED | TEXTLESS) or replacement_of(decisions, result):
            return
        if result not in decisions.removed and earlier.tokens > result.tokens:
            output = split_notes(text_of(self, earlier))[0]
            text = EARLIER_OUTPUT.format(pointer=text_of(self, result), output=output)
            tokens = self.context.content.tokens_with(result, text) + charge_on(self, result)
            decisions.edit_part(result, Recall(pb.CAUSE_RECALL, result, text), tokens)
