"""The one pruning engine. It takes a history whole or in pieces, with the same outcome.

The order is fixed: link and repair, apply the rules, fit the budget, meet the provider's demands.
When more messages arrive, only the decisions that they can change are made again.
"""

from collections.abc import Sequence

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning import demands, rules
from callprep_server.pruning.edits import Edit, edits_of, is_removed
from callprep_server.pruning.fitting import Fitter
from callprep_server.pruning.journal import Journal
from callprep_server.pruning.linking import Linker
from callprep_server.pruning.outline import Message, Part
from callprep_server.pruning.policy import Policy, Prices
from callprep_server.pruning.profiles import Profile


class Engine:
    """One history under one policy."""

    def __init__(self, policy: Policy, prices: Prices | None) -> None:
        """Without `prices` nothing is counted, so the policy can have no budget."""
        self._linker = Linker(policy, prices.added_result if prices else 1)
        self.messages = self._linker.messages
        self.edits: list[Sequence[Edit]] = []
        self.kept: list[tuple[int, int, Part]] = []  # By message and part index.
        self.tokens_before = self.tokens_after = prices.base if prices else 0
        self._policy = policy
        self._prices = prices
        self._saved: list[int] = []
        self._window = max([policy.keep_reasoning or 0, *(rule.keep for rule in policy.tool_rules)])
        self._unsettled = 0  # From here on, a provider's demands may keep less next time.
        self._keep_empty = policy.keep_empty and not policy.profile
        self._has_markers = False
        self._fitter = None
        if policy.budget and prices:
            self._fitter = Fitter(self.messages, policy, policy.budget, prices)
        self._ending = Journal(self.messages)
        self._finish = Journal(self.messages)

    @property
    def tokens_needed(self) -> int:
        """A budget that is enough, where this one is not."""
        return self._fitter.total if self._fitter else self.tokens_after

    def extend(self, arrived: list[Message]) -> list[int]:
        """Append messages, and return the indexes of all whose edits are not what they were."""
        policy, messages, fitter = self._policy, self.messages, self._fitter
        profile, old = policy.profile, len(messages)
        self._finish.undo()
        dirty = self._linker.extend(arrived)
        if self._prices:
            tokens = sum([part.tokens for message in arrived for part in message.parts])
            tokens += self._prices.empty_message * sum([not each.parts for each in arrived])
            self.tokens_before += tokens
            self.tokens_after += tokens
        if profile and old and (self._ending or demands.may_end_badly(messages, profile)):
            dirty = self._start_over()
        if fitter:
            fitter.rewind(dirty)
        in_progress = len(messages)
        if profile:
            demands.mend_end(messages, profile, self._ending)
            in_progress = demands.step_in_progress(messages)
        if policy.has_rules:
            dirty = self._rules_start(old, dirty, in_progress)
            if fitter:
                fitter.rewind(dirty)
            rules.forget(messages[dirty:old])
            rules.apply(messages[dirty:], policy, in_progress - dirty, self._linker.has_reasoning)
        if fitter:
            fitter.fit(dirty)
            dirty = min(dirty, fitter.journal.take_dirty(), self._price_empty_messages(fitter))
        if profile:
            self._meet_demands(profile, arrived, in_progress)
        return self._settle(min(dirty, self._finish.take_dirty()))

    def _start_over(self) -> int:
        """Take back every decision but the repairs: a mended end can reach any distance back."""
        if self._fitter:
            self._fitter.rewind(-1)
        rules.forget(self.messages)
        self._ending.undo()
        return 0

    def _rules_start(self, old: int, dirty: int, in_progress: int) -> int:
        """The first message for which the rules may now decide otherwise."""
        messages, profile = self.messages, self._policy.profile
        start = max(min(dirty, old - self._window), 0)
        if profile:
            unsettled = max(min(in_progress, len(messages) - 1), 0)
            if profile.signs_steps:
                unsettled = min(unsettled, rules.turn_start(messages))
            start = min(start, unsettled, self._unsettled)
            self._unsettled = unsettled
        return rules.settled_before(messages, start) if start else 0

    def _price_empty_messages(self, fitter: Fitter) -> int:
        """Empty messages stay only while all fits uncut. Return the first that this may change."""
        policy, messages = self._policy, self.messages
        if not (policy.keep_empty and policy.budget and self._prices) or policy.profile:
            return len(messages)
        empty = sum(all(part.gone for part in message.parts) for message in messages)
        total = fitter.total + empty * self._prices.empty_message
        self._keep_empty = not fitter.journal and total <= policy.budget.tokens
        return 0

    def _meet_demands(self, profile: Profile, arrived: list[Message], in_progress: int) -> None:
        messages, journal = self.messages, self._finish
        demands.mend_start(messages, profile, in_progress, journal)
        if profile.calls_follow_user:
            demands.separate_calls(messages, journal)
        if profile.pairs_reasoning_items and self._linker.has_item_ids:
            demands.pair_reasoning_items(messages, self._policy.itemized, journal)
        if profile.binds_thinking_to_prefix and self._linker.has_reasoning:
            demands.unbind_thinking(messages, journal)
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
        strict, prices = self._policy.profile is not None, self._prices
        self._saved += [0] * (len(messages) - len(known))
        known += [()] * (len(messages) - len(known))
        while kept and kept[-1][0] >= dirty:
            kept.pop()
        may_keep = strict and self._policy.has_rules
        changed = []
        for index in range(dirty, len(messages)):
            message = messages[index]
            if not message.altered:
                continue
            edits = edits_of(message, strict, self._keep_empty)
            if edits != known[index]:
                known[index] = edits
                changed.append(index)
            if may_keep:
                for at, part in enumerate(message.parts):
                    if part.kept and not part.gone:
                        kept.append((index, at, part))
            if prices:
                saved = _savings(message, edits, prices)
                self.tokens_after += self._saved[index] - saved
                self._saved[index] = saved
        return changed


def _savings(message: Message, edits: Sequence[Edit], prices: Prices) -> int:
    """Tokens less to send for the message. An added result counts where it is added."""
    empty, removed = prices.empty_message, is_removed(edits)
    saved, left = 0, removed or not message.parts
    if message.answers:
        added = sum(edit.action == pb.ACTION_ADD_RESULT for edit in edits)
        saved -= added * prices.added_result
    for part in message.parts:
        if removed or part.gone:
            saved += part.tokens
        else:
            saved += max(part.saved, 0)
            left = True
    if removed and not message.parts:
        return saved + empty
    return saved if left else saved - empty
