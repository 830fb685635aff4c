"""The pruning engine: a read-only outline in, edits out.

Theory of operation
-------------------

A history goes through the `STAGES` in order. Each reads the outline and the decisions of the stages
before it, and adds its own: remove this part, put this text in its place, add a result here.

    linking   pairs calls with their results
    repair    mends what the history came with
    rules     the SDK's `reasoning` and `toolCalls`, as far as the provider allows
    budget    finds where a request was last too large, and cuts the history before that point
    repair    mends what the rules and the cuts left behind

A history may arrive whole, grow, or go back to an earlier length and grow again. There is one code
path for all of these. Each stage reads on from where it last stopped. When anything about a message
changes (it leaves the history, its link gains a result, an earlier stage decides on it), every
later stage first returns to a checkpoint before that message. `decisions.py` does that for all of
them. So the outcome depends on the messages alone, never on how they came, and the work depends on
how far back the change reaches.

A worked example
----------------

The rule is `toolCalls: before-last-2-messages`, and the history is

    0 user "Flour?"    1 assistant call A    2 tool result A

Linking joins 1 and 2. Both are in the rule's window, so there are no edits. Two messages arrive:

    3 assistant call B    4 user "Stop"

Linking reads 3 and 4, and notes that call B was abandoned. Repair adds a result after 3. The rules
decide again for their window, which has moved on, and remove 1 and 2. `run` returns [1, 2, 3].

The caller now goes back to length 4 and sends B's real result. Linking returns to its checkpoint,
and the repair and the removals are taken back with it. Linking joins 3 and 4, so repair has nothing
to do, and the rules remove 1 and 2 as before. `run` returns [3]: only its edits have changed.
"""

from collections.abc import Sequence
from functools import lru_cache

from callprep_server.pruning import repair
from callprep_server.pruning.budget.cutting import Cutting
from callprep_server.pruning.budget.recall import Recalls
from callprep_server.pruning.budget.reckoning import Reckoning
from callprep_server.pruning.decisions import Decisions
from callprep_server.pruning.extras import Extras
from callprep_server.pruning.linking import Linking
from callprep_server.pruning.links import Links
from callprep_server.pruning.outcome import Outcome
from callprep_server.pruning.outline import EMPTY, NO_PARTS, Message, Outline
from callprep_server.pruning.policy import Policy
from callprep_server.pruning.repair.problems import problems_at_the_ends
from callprep_server.pruning.rules import Rules
from callprep_server.pruning.stage import Content, Context, Problem, Stage

STAGES: list[type[Stage]] = [
    Linking,
    *repair.BEFORE_RULES,
    Rules,
    Extras,
    *repair.BEFORE_BUDGET,
    Recalls,
    Reckoning,
    Cutting,
    *repair.AFTER_BUDGET,
]


@lru_cache(maxsize=256)
def _stages_for(policy: Policy) -> list[type[Stage]]:
    return [kind for kind in STAGES if kind.applies(policy)]


class Engine:
    """One history under one policy. Change the history as often as needed, then call `run`."""

    def __init__(self, policy: Policy, content: Content) -> None:
        self.outline, self.links = Outline(), Links()
        self.tokens_before = content.base_tokens
        self._context = context = Context(self.outline, self.links, policy, content)
        self._stages: list[Stage] = []
        self._cutting: Cutting | None = None
        above = None
        for kind in reversed(_stages_for(policy)):
            above = Decisions(above)
            stage = kind(context, above)
            self._stages.insert(0, stage)
            if type(stage) is Cutting:
                self._cutting = stage
        self._linking, *self._after_linking = self._stages
        self.decisions = self._stages[-1].decisions  # Those of all stages.
        self.outcome = Outcome(context, self.decisions)

    @property
    def tokens_after(self) -> int:
        return self.tokens_before - self.outcome.tokens_saved

    @property
    def tokens_needed(self) -> int:
        """The tokens that a budget must allow, for the error when this one is too small."""
        return self._cutting.total if self._cutting else self.tokens_after

    @property
    def tokens_invalidated(self) -> int:
        """Cached tokens that a cut at the end of the history makes the model read anew."""
        return self._cutting.tokens_invalidated if self._cutting else 0

    @property
    def readings_size(self) -> int:
        """About how many bytes it holds of what the last cut read."""
        return self._cutting.size if self._cutting else 0

    def go_back(self, length: int) -> None:
        """Keep only the first `length` messages."""
        messages = self.outline.messages
        linking = self._linking.decisions
        linking.reopen(max(length - 1, 0))  # The message before them may now be the newest.
        linking.reopen(linking.decided_until)  # The links are made anew from its checkpoint on.
        self.tokens_before -= self._tokens_of(messages[length:])
        for index in range(length, len(messages)):
            self.outcome.forget(index)
            for part in messages[index].parts if self.decisions.anchored else ():
                self.decisions.anchored.pop(part, None)
        self.outline.truncate(length)

    def extend(self, arrived: Sequence[Message]) -> None:
        """Append messages."""
        start = len(self.outline.messages)
        self.outline.extend(arrived)
        self.tokens_before += self._tokens_of(arrived)
        # Such a message is removed without any stage's deciding so.
        if self.outline.flags & (EMPTY | NO_PARTS):
            numbered = enumerate(arrived, start)
            self.decisions.touched.update(at for at, m in numbered if m.flags & (EMPTY | NO_PARTS))

    def set_markers(self, index: int, remarked: Message) -> None:
        """Change the cache markers of a message, which changes nothing else but its size."""
        for stage in self._stages:
            if stage.reads_sizes and stage.decisions.decided_until:
                stage.decisions.reopen(index)
        self.outline.set_markers(index, remarked)
        self.decisions.touched.add(index)

    def problems(self) -> list[Problem]:
        """The faults that are left in the pruned history, as of the last run."""
        if not self._context.policy.has_provider:
            return []
        found: list[Problem] = []
        for stage in self._stages:
            found += stage.problems(self.decisions)
        found += problems_at_the_ends(self._stages[-1])
        return found

    def run(self) -> list[int]:
        """Bring the outcome up to date, and return the messages whose edits have changed."""
        flags, end = self.outline.flags, len(self.outline.messages)
        if was_newest := self._context.decided_as_newest:
            self._after_linking[0].decisions.reopen(min(was_newest))
            was_newest.clear()
        for stage in self._stages:
            if flags & stage.needs == stage.needs:
                stage.run(stage.decisions.begin())
                stage.decisions.decided_until = end
        if self._cutting and self._context.policy.keep_empty:
            self._decide_on_empty_messages(self._cutting)
        changed = self.outcome.update()
        if self._context.policy.has_provider and (
            self.outcome.spared >= 0 or len(self.outcome.edits) == end
        ):
            changed = sorted({*changed, *self._spare_newest_if_alone()})
        return changed

    def _spare_newest_if_alone(self) -> list[int]:
        """Keep the newest message as it came if nothing else would be sent.

        Return the messages whose edits this has changed.
        """
        outcome, end = self.outcome, len(self.outline.messages)
        is_empty = not any(map(self._stages[-1].roles_sent, range(end)))
        spared = end - 1 if is_empty else -1
        self.decisions.touched.update({spared, outcome.spared} - {-1})
        outcome.spared = spared
        return outcome.update()

    def _tokens_of(self, messages: Sequence[Message]) -> int:
        if not (content := self._context.content).counts:
            return 0
        tokens = sum([part.tokens for message in messages for part in message.parts])
        if self.outline.flags & NO_PARTS:
            tokens += content.empty_message_tokens * sum([not each.parts for each in messages])
        return tokens

    def _decide_on_empty_messages(self, cutting: Cutting) -> None:
        """Under a budget, empty messages stay only while all fits uncut."""
        context, messages = self._context, self.outline.messages
        budget, content = context.policy.budget, context.content
        if context.policy.has_provider or not budget:
            return
        keep = not cutting.has_cut
        if keep:
            empty = sum(not self.decisions.left(message.parts) for message in messages)
            keep = cutting.total + empty * content.empty_message_tokens <= budget.tokens
        if keep != self.outcome.keep_empty:
            self.outcome.keep_empty = keep
            self.decisions.touched.update(range(len(messages)))
