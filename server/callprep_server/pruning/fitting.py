"""Keep a growing history within its budget, without folding over all of it at every step.

A fold that goes on from earlier cuts makes the cuts that a new one would, provided that nothing
before the last of them has changed. Otherwise the cuts are undone and the fold starts over.
"""

from collections.abc import Sequence

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.demands import unbind_thinking
from callprep_server.pruning.folding import Fold, is_call_point
from callprep_server.pruning.journal import Journal
from callprep_server.pruning.outline import Message, weigh
from callprep_server.pruning.policy import Budget, Policy, Prices


class Fitter:
    """The cuts of one history."""

    def __init__(
        self, messages: Sequence[Message], policy: Policy, budget: Budget, prices: Prices
    ) -> None:
        self.journal = Journal(messages)
        self.total = prices.base  # Over budget only if nothing more can go.
        self._messages = messages
        self._policy = policy
        self._budget = budget
        self._prices = prices
        self._binds = bool(policy.profile and policy.profile.binds_thinking_to_prefix)
        self._left: list[int] = []  # The messages seen so far that no cut has dropped.
        self._seen = 0
        self._last_cut = 0  # How many messages had arrived at the last cut.

    def rewind(self, dirty: int) -> None:
        """Undo the cuts, unless they stand whatever becomes of the messages from `dirty` on."""
        messages, cut = self._messages, self._last_cut
        was_final = not cut or cut == len(messages) or is_call_point(messages, cut)
        if not was_final or dirty < (self._seen if self._binds else cut):
            self.journal.undo()
            self.total = self._prices.base
            self._left, self._seen, self._last_cut = [], 0, 0

    def fit(self, dirty: int) -> None:
        """Cut as needed. No message before `dirty` has changed, and `rewind` has been told so."""
        messages, seen = self._messages, self._seen
        if self._binds:
            unbind_thinking(messages, self.journal)
        self._left += range(seen, len(messages))
        self._seen = len(messages)
        if dirty < seen:
            self.total = self._prices.base
        counted = self._left if dirty < seen else range(seen, len(messages))
        self.total += weigh([part for index in counted for part in messages[index].parts])
        if self.total <= self._budget.tokens:
            return
        fold = Fold(messages, self._left, self._policy, self._budget, self._prices, self.journal)
        fold.run(after=self._last_cut)
        self.total, self._last_cut = fold.total, fold.last_cut or self._last_cut
        self._left = [index for index in self._left if not _was_dropped(messages[index])]


def _was_dropped(message: Message) -> bool:
    dropped = False
    for part in message.parts:
        if not part.gone:
            return False
        dropped = dropped or part.gone == pb.CAUSE_BUDGET
    return dropped
