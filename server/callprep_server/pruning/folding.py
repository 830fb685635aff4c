"""Fit a history to a budget by folding over it in arrival order.

At each point where a model would have been called, a total past the budget is cut to the low-water
mark; then nothing changes until it passes again. A cut depends only on the messages before it, so a
longer history repeats the cuts of a shorter one, and the provider's prompt cache stays warm.
"""

from collections import deque
from collections.abc import Sequence
from sys import maxsize as never

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.journal import Journal
from callprep_server.pruning.outline import (
    ASSISTANT,
    HOSTED,
    MEDIA,
    REASONING,
    RESULT,
    TOOL,
    Message,
    Part,
    Placed,
    Swap,
    has_calls,
    run_start,
)
from callprep_server.pruning.policy import Budget, Policy, Prices
from callprep_server.pruning.units import Member, Unit, Units


def is_call_point(messages: Sequence[Message], index: int) -> bool:
    """Whether the messages before `index` were a request of their own."""
    return index > 0 and messages[index].role == ASSISTANT != messages[index - 1].role


class Fold:
    """One pass over the messages that are `left` of a history."""

    def __init__(
        self,
        messages: Sequence[Message],
        left: Sequence[int],
        policy: Policy,
        budget: Budget,
        prices: Prices,
        journal: Journal,
    ) -> None:
        self.total = prices.base
        self.last_cut = 0  # How many messages had arrived at the last cut.
        self._messages = messages
        self._left = left
        self._budget = budget
        self._prices = prices
        self._journal = journal
        self._binds = bool(policy.profile and policy.profile.binds_thinking_to_prefix)
        self._thinking: list[Member] = []  # Bound thinking that no cut has reached back before.
        self._edited = False
        units = Units(messages, left, policy, budget)
        self._unit_of = units.of_reasoning
        self._unripe = deque(units.ordered)
        self._old: deque[Unit] = deque()
        self._old_tokens = 0
        self._users = deque(units.users)
        self._replaceable = deque(units.replaceable)
        self._held: list[Member] = []  # Media of the latest user message.
        self._results = deque(each for each in units.replaceable if each[1].kind == RESULT)

    def run(self, after: int) -> None:
        """Cut at each point past `after`, up to which that has been done."""
        messages, limit = self._messages, self._budget.tokens
        last_assistant = -1
        for index in self._left:
            message = messages[index]
            if self.total > limit and index > after and is_call_point(messages, index):
                self._cut(index, last_assistant)
            for part in message.parts:
                if part.gone:
                    continue
                if self._binds and part.kind == REASONING:
                    if self._edited:
                        self._journal.drop(index, part, pb.CAUSE_BOUND_THINKING)
                        continue
                    self._thinking.append((index, part, self._unit_of[part]))
                self.total += part.tokens - part.saved
            if message.role == ASSISTANT:
                last_assistant = index
        if self.total > limit:
            self._cut(len(messages), last_assistant)

    def _cut(self, end: int, last_assistant: int) -> None:
        """Cut the first `end` messages down to the low-water mark, as far as that is possible."""
        self.last_cut = end
        limit, mark = self._budget.tokens, self._budget.low_water
        horizon = self._horizon(end, last_assistant)
        self._ripen(horizon)
        outputs = self._newest_outputs(horizon, end)
        newest = _weigh(outputs)
        fixed = self.total - self._old_tokens - newest
        if fixed < limit and fixed + newest > mark and newest > min(limit // 2, limit - fixed):
            # The conversation keeps up to half of the room, so one result cannot evict it.
            room = (mark if mark - fixed >= limit // 4 else limit) - fixed
            self._shorten(outputs, min(limit // 2, max(room - self._old_tokens, room // 2)))
        floor = self.total - self._old_tokens
        if floor > mark:
            # The mark is out of reach: apply it to the room that is left.
            mark = min(limit, floor + (limit - floor) * mark // limit)
        self._replace_old(mark, horizon, end)
        self._drop_old(mark)
        self._cut_unread(limit, end, horizon if horizon <= last_assistant else end)
        if self.total > limit:
            self._shorten(outputs, limit - self.total + _weigh(outputs))

    def _horizon(self, end: int, last_assistant: int) -> int:
        """Where the old messages end: the model has read all that comes before."""
        if last_assistant < 0:
            return 0
        messages, after = self._messages, last_assistant + 1
        start = run_start(messages, last_assistant)
        if (after < end and messages[after].role == TOOL) or any(
            has_calls(message, HOSTED) for message in messages[start:after]
        ):
            return start
        return last_assistant if after == end else after

    def _ripen(self, horizon: int) -> None:
        while self._unripe and self._unripe[0].due < horizon:
            unit = self._unripe.popleft()
            unit.ripe = True
            self._old.append(unit)
            self._old_tokens += _weigh(unit.parts)

    def _newest_outputs(self, horizon: int, end: int) -> list[Placed]:
        outputs = []
        while self._results and self._results[0][0] < end:
            index, part, _ = self._results.popleft()
            if index >= horizon:
                outputs.append((index, part))
        return outputs

    def _shorten(self, outputs: list[Placed], tokens: int) -> None:
        """Share `tokens` among the outputs: small ones stay whole and the rest get equal shares."""
        outputs = sorted(outputs, key=lambda output: output[1].tokens)
        for done, (index, part) in enumerate(outputs):
            share = tokens // (len(outputs) - done)
            if part.tokens - part.saved > share:
                swap = self._prices.shorten(index, self._messages[index], part, share)
                self._swap(index, part, swap)
            tokens -= part.tokens - part.saved

    def _replace_old(self, mark: int, horizon: int, end: int) -> None:
        queue = self._replaceable
        if self._held and self._held[0][2].superseded < end:
            queue.extendleft(reversed(self._held))
            self._held.clear()
        while self.total > mark and queue and queue[0][0] < horizon:
            index, part, unit = entry = queue.popleft()
            if unit.superseded >= end:
                self._held.append(entry)
            elif not part.gone:
                saved = self._swap(index, part, self._prices.placeholder(part))
                self._old_tokens -= saved if unit.ripe else 0

    def _drop_old(self, mark: int) -> None:
        old, due = self._old, -1
        while old and (self.total > mark or old[0].due == due):
            due = old[0].due
            self._drop(old.popleft())

    def _cut_unread(self, limit: int, end: int, step: int) -> None:
        """As a last resort, cut user messages that are not old yet, up to the latest.

        Those after the step in progress, which starts at `step`, can only lose their media.
        """
        while self.total > limit and self._users and self._users[0].superseded < end:
            unit = self._users.popleft()
            if unit.due == never or unit.ripe:
                continue
            for index, part in unit.parts:
                if part.kind == MEDIA and not part.gone:
                    self._swap(index, part, self._prices.placeholder(part))
            if self.total > limit and unit.parts[0][0] < step:
                self._drop(unit)

    def _drop(self, unit: Unit) -> None:
        tokens = self._journal.drop_all(unit.parts, pb.CAUSE_BUDGET)
        self.total -= tokens
        self._old_tokens -= tokens if unit.ripe else 0
        if self._binds and tokens:
            self._unbind(unit.parts[0][0])

    def _swap(self, index: int, part: Part, swap: Swap) -> int:
        """Put the text in the part's place if that saves tokens, and return how many."""
        saved = part.tokens - part.saved - swap.tokens
        if saved <= 0:
            return 0
        self._journal.set(index, part, "swap", swap)
        self._journal.set(index, part, "saved", part.tokens - swap.tokens)
        self.total -= saved
        if self._binds:
            self._unbind(index)
        return saved

    def _unbind(self, edited: int) -> None:
        """Bound thinking is void from an edit on, so it need not be paid for."""
        self._edited = True
        while self._thinking and self._thinking[-1][0] >= edited:
            index, part, unit = self._thinking.pop()
            tokens = self._journal.drop_all([(index, part)], pb.CAUSE_BOUND_THINKING)
            self.total -= tokens
            self._old_tokens -= tokens if unit.ripe else 0


def _weigh(placed: list[Placed]) -> int:
    tokens = 0
    for _, part in placed:
        if not part.gone:
            tokens += part.tokens - part.saved
    return tokens
