"""The one pruning engine. It takes a history whole or in pieces, with the same outcome.

The order is fixed: link and repair, apply the rules, fit the budget, meet the provider's demands.
When more messages arrive, only the decisions that they can change are made again.
"""

from collections.abc import Sequence

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning import demands, rules
from callprep_server.pruning.edits import Edit, edits_of, is_removed
from callprep_server.pruning.fitting import Fold, is_call_point
from callprep_server.pruning.journal import Journal
from callprep_server.pruning.linking import Linker
from callprep_server.pruning.outline import Message, Part, weigh
from callprep_server.pruning.policy import Budget, Policy, Prices
from callprep_server.pruning.profiles import Profile


class Engine:
    """One history under one policy."""

    def __init__(self, policy: Policy, prices: Prices) -> None:
        self._linker = Linker(policy, prices.added_result)
        self.messages = self._linker.messages
        self.edits: list[Sequence[Edit]] = []
        self.kept: list[tuple[int, int, Part]] = []  # By message and part index.
        self.tokens_before = self.tokens_after = prices.base
        self._policy = policy
        self._prices = prices
        self._saved: list[int] = []
        self._window = max([policy.keep_reasoning or 0, *(rule.keep for rule in policy.tool_rules)])
        self._unsettled = 0  # From here on, a provider's demands may keep less next time.
        self._keep_empty = policy.keep_empty and not policy.profile
        self._has_markers = False
        self.tokens_needed = prices.base  # The fold's total, which is never below `tokens_after`.
        self._last_cut = 0
        self._ending = Journal(self.messages)
        self._cuts = Journal(self.messages)
        self._finish = Journal(self.messages)

    def extend(self, arrived: list[Message]) -> list[int]:
        """Append messages, and return the indexes of all whose edits are not what they were."""
        policy, messages = self._policy, self.messages
        profile, old = policy.profile, len(messages)
        self._finish.undo()
        refold = policy.has_rules or policy.keep_empty or bool(self._ending)
        if refold:
            self._cuts.undo()
        self._ending.undo()
        dirty = self._linker.extend(arrived)
        in_progress = len(messages)
        if profile:
            demands.mend_end(messages, profile, self._ending)
            in_progress = demands.step_in_progress(messages)
        dirty = min(dirty, self._ending.take_dirty())
        if policy.has_rules:
            dirty = self._apply_rules(old, dirty, in_progress)
        if self._prices.counts:
            empty = self._prices.empty_message
            tokens = sum([part.tokens for message in arrived for part in message.parts])
            tokens += sum([empty for message in arrived if not message.parts])
            self.tokens_before += tokens
            self.tokens_after += tokens
        if policy.budget:
            dirty = self._fit(policy.budget, 0 if refold or self._ending else old, dirty)
        if profile:
            self._meet_demands(profile, arrived, in_progress)
        return self._settle(min(dirty, self._cuts.take_dirty(), self._finish.take_dirty()))

    def _apply_rules(self, old: int, dirty: int, in_progress: int) -> int:
        messages, profile = self.messages, self._policy.profile
        start = max(min(dirty, old - self._window), 0)
        if profile:
            unsettled = max(min(in_progress, len(messages) - 1), 0)
            if profile.signs_steps:
                unsettled = min(unsettled, rules.turn_start(messages))
            start = min(start, unsettled, self._unsettled)
            self._unsettled = unsettled
        if start:
            start = rules.settled_before(messages, start)
        rules.forget(messages[start:old])
        reasons = self._linker.has_reasoning
        rules.apply(messages[start:], self._policy, in_progress - start, reasons)
        return start

    def _fit(self, budget: Budget, old: int, dirty: int) -> int:
        """Keep the cuts of the first `old` messages if a new fold would; else fold anew."""
        messages, policy = self.messages, self._policy
        if dirty >= old > 0 and (
            self._last_cut < old or old == len(messages) or is_call_point(messages, old)
        ):
            self._unbind(self._cuts)
            self.tokens_needed += sum([weigh(message.parts) for message in messages[old:]])
            if self.tokens_needed <= budget.tokens:
                return dirty
        self._cuts.undo()
        self._unbind(self._cuts)
        self._last_cut = 0
        self.tokens_needed = self._prices.base + weigh([p for each in messages for p in each.parts])
        if policy.keep_empty and not policy.profile:
            empties = sum(all(part.gone for part in message.parts) for message in messages)
            dirty = 0
            self._keep_empty = (
                self.tokens_needed + empties * self._prices.empty_message <= budget.tokens
            )
        if self.tokens_needed > budget.tokens:
            fold = Fold(messages, policy, budget, self._prices, self._cuts)
            fold.run()
            self.tokens_needed, self._last_cut = fold.total, fold.last_cut
        return dirty

    def _unbind(self, journal: Journal) -> None:
        profile = self._policy.profile
        if profile and profile.binds_thinking_to_prefix and self._linker.has_reasoning:
            demands.unbind_thinking(self.messages, journal)

    def _meet_demands(self, profile: Profile, arrived: list[Message], in_progress: int) -> None:
        messages, journal = self.messages, self._finish
        demands.mend_start(messages, profile, in_progress, journal)
        if profile.calls_follow_user:
            demands.separate_calls(messages, journal)
        if profile.pairs_reasoning_items and self._linker.has_reasoning:
            demands.pair_reasoning_items(messages, self._policy.itemized, journal)
        self._unbind(journal)
        if profile.max_cache_markers:
            self._has_markers = self._has_markers or any(
                message.marker or any(part.marker for part in message.parts) for message in arrived
            )
            if self._has_markers:
                room = profile.max_cache_markers - self._policy.markers_elsewhere
                demands.move_cache_markers(messages, room, journal)

    def _settle(self, dirty: int) -> list[int]:
        """Bring edits, kept parts and totals up to date from the message at `dirty` on."""
        messages, known, kept = self.messages, self.edits, self.kept
        strict, counts = self._policy.profile is not None, self._prices.counts
        self._saved += [0] * (len(messages) - len(known))
        known += [()] * (len(messages) - len(known))
        while kept and kept[-1][0] >= dirty:
            kept.pop()
        changed = []
        for index in range(dirty, len(messages)):
            message = messages[index]
            if not message.altered:
                continue
            edits = edits_of(message, strict, self._keep_empty) or ()
            if edits != known[index]:
                known[index] = edits
                changed.append(index)
            if strict:
                for at, part in enumerate(message.parts):
                    if part.kept and not part.gone:
                        kept.append((index, at, part))
            if counts:
                saved = self._savings(message, edits)
                self.tokens_after += self._saved[index] - saved
                self._saved[index] = saved
        return changed

    def _savings(self, message: Message, edits: Sequence[Edit]) -> int:
        """Tokens less to send for the message. An added result counts where it is added."""
        empty = self._prices.empty_message
        saved, left = 0, False
        for edit in edits:
            if edit.action == pb.ACTION_ADD_RESULT:
                saved -= self._prices.added_result
        if is_removed(edits):
            return saved + (
                sum([part.tokens for part in message.parts]) if message.parts else empty
            )
        for part in message.parts:
            left = left or not part.gone
            saved += part.tokens if part.gone else max(part.saved, 0)
        return saved if left or not message.parts else saved - empty
