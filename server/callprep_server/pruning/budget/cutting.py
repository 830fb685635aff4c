"""The stage that makes the last cut, and leaves the messages after it as they are."""

from collections.abc import Iterator

from msgspec import Struct

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.budget.cut import cut
from callprep_server.pruning.budget.ledger import CutPoint
from callprep_server.pruning.budget.points import cut_point
from callprep_server.pruning.budget.reading import Readings
from callprep_server.pruning.budget.writing import Cut
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.outline import Part, is_call_point
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.stage import Context, Problem, Stage


class _Made(Struct, gc=False):
    """The cut that is in effect, remembered only to save making it again."""

    reckoned: CutPoint | None = None  # The ledger's last cut point.
    at: int = 0  # Where the cut is: at that point, or later if it could not reach its target.
    # False: an earlier call could not fit, so each later call is cut anew.
    is_a_cut_point: bool = True
    tokens: int = 0
    first_changed: int = 0
    unread_files: tuple[Part, ...] = ()


class Cutting(Stage):
    """Takes back the last cut, and makes a new one from the originals, when the cut point moves."""

    def __init__(self, context: Context, decisions: Decisions) -> None:
        super().__init__(context, decisions)
        assert context.policy.budget
        self._limit, self._ledger = context.policy.budget.tokens, context.ledger
        self._made = _Made()
        self._readings: Readings = {}
        self.size = 0  # About how many bytes of memory the readings hold.
        decisions.keep_notes(self._made)

    @classmethod
    def applies(cls, policy: Policy) -> bool:
        return policy.budget is not None

    @property
    def has_cut(self) -> bool:
        """Whether anything had to go."""
        return self._made.reckoned is not None

    @property
    def total(self) -> int:
        """The tokens left after the cut. They are over the budget only if nothing more can go."""
        if not self.has_cut:
            return self._ledger.reckoned
        return self._made.tokens + self._since(self._made.at, len(self.messages))

    @property
    def tokens_invalidated(self) -> int:
        """An upper bound on the cached tokens that a cut at this call makes the model reread."""
        messages, made = self.messages, self._made
        if not self.has_cut or made.at != len(messages):
            return 0
        previous = made.at - 1
        while previous > made.first_changed and not is_call_point(messages, previous):
            previous -= 1
        return self.decisions.weigh(
            p for m in messages[made.first_changed : previous] for p in m.parts
        )

    def problems(self, final: Decisions) -> Iterator[Problem]:
        for part in self._made.unread_files if self._made.at == len(self.messages) else ():
            fault = (
                "a file in the newest result does not fit the budget, so the model has not seen it"
            )
            yield Problem(pb.PROBLEM_KIND_UNREAD_FILE, part.at, fault)

    def run(self, start: int) -> None:
        made, end = self._made, len(self.messages)
        point = self._ledger.point_at_end or self._ledger.point
        if point == made.reckoned and (point is None or self._still_stands(end)):
            return
        self.decisions.take_back(0)
        if point is None:
            return
        at, result = point.at, self._cut(point)
        while at < end and result.tokens + self._since(at, end) > self._limit:
            made.is_a_cut_point = result.tokens <= self._limit
            at = self._first_too_large(at, result.tokens, end) if made.is_a_cut_point else end
            result = self._cut(cut_point(self, at))
        self._decide(result)
        if at > (self._ledger.point or point).at:
            # An earlier cut may have changed all that follows the first user message.
            users = self.context.outline.users
            made.first_changed = min(made.first_changed, users[0] + 1 if users else 0)
        made.reckoned, made.at, made.tokens = point, at, result.tokens
        made.unread_files = tuple(result.unread_files)
        self.decisions.checkpoint(at)

    def _cut(self, point: CutPoint) -> Cut:
        result = cut(self, point, self._readings)
        self._readings = result.readings
        self.size = sum([reading.size for reading in result.readings.values()])
        return result

    def _still_stands(self, end: int) -> bool:
        """A cut at the end of a history stands only if the model was really called there."""
        at = self._made.at
        return at == end or (
            self._made.is_a_cut_point
            and is_call_point(self.messages, at)
            and self.total <= self._limit
        )

    def _since(self, start: int, stop: int) -> int:
        return self._ledger.sums[stop] - self._ledger.sums[start]

    def _first_too_large(self, start: int, tokens: int, end: int) -> int:
        """The next cut point, after a cut that could not reach its target."""
        for index in range(start + 1, end):
            if tokens + self._since(start, index) > self._limit and is_call_point(
                self.messages, index
            ):
                return index
        return end

    def _decide(self, result: Cut) -> None:
        decisions, causes = self.decisions, dict.fromkeys(result.removed, pb.CAUSE_BUDGET)
        # The first voided thinking block is put down to the budget, which tells `BoundThinking` to
        # drop all later thinking.
        causes |= dict.fromkeys(result.void, pb.CAUSE_BOUND_THINKING)
        causes |= dict.fromkeys(result.void[:1], pb.CAUSE_BUDGET)
        changed = [*(part.at for part in causes), *(edit.part.at for edit, _ in result.edits)]
        self._made.first_changed = min(changed, default=0)
        decisions.remove_each(causes)
        for edit, tokens in result.edits:
            decisions.edit_part(edit.part, edit, tokens)
