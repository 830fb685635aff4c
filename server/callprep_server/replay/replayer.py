"""Replay one run under each budget and with no pruning, and add up what each came to."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from callprep.v1 import pruning_pb2 as pb
from callprep_server.errors import Refusal
from callprep_server.registry import Registry
from callprep_server.replay import finding, page
from callprep_server.replay.runs import Run
from callprep_server.replay.scenario import PlayedCall, play
from callprep_server.replay.script import Script
from callprep_server.replay.setups import Choices
from callprep_server.service.revision import Revision
from callprep_server.tokens.tokenizer import Tokenizer
from callprep_server.tokens.vocabularies import Encoding

_TOKENIZER_CACHE_BYTES = 32 * 1024 * 1024
# Tokens. If a bill exceeds the count by more, it is taken to be of another call.
_LARGEST_OPENING = 1_000_000
# Edits that a rule or a cut asks for, or that follow from one. Any other is a repair.
_NOT_REPAIRS = {
    pb.CAUSE_REASONING_RULE,
    pb.CAUSE_TOOL_CALLS_RULE,
    pb.CAUSE_DANGLING_REASONING,
    pb.CAUSE_EMPTY,
    pb.CAUSE_BUDGET,
    pb.CAUSE_BOUND_THINKING,
    pb.CAUSE_REASONING_REMOVED,
    pb.CAUSE_CACHE_MARKER,
    pb.CAUSE_RECALL,
}


class _Sums:
    def add(self, other: Any) -> None:
        """Add another object's totals to these, field by field."""
        for name, value in vars(other).items():
            total = getattr(self, name)
            total += value
            setattr(self, name, total)


@dataclass
class Totals(_Sums):
    """What some calls came to under one budget."""

    calls: int = 0
    tokens: int = 0
    cached_tokens: int = 0
    dollars: float = 0  # Of the calls to models with a price, and of the stumbles.
    stumbles: int = 0
    stumble_dollars: float = 0
    calls_of_cut_runs: int = 0  # Only those with an answer in the log, since no other can stumble.
    overflows: int = 0  # Calls past the model's window.
    refused: int = 0
    cuts: int = 0
    repairs: Counter[str] = field(default_factory=Counter)  # By cause.


@dataclass
class Bills(_Sums):
    """The calls whose usage is in the log: what was billed, and the estimate with no pruning."""

    calls: int = 0
    tokens: int = 0
    estimated_tokens: int = 0
    # These are only for the calls whose usage also says what was cached.
    dollars: float = 0
    estimated_dollars: float = 0
    priced_calls: int = 0


@dataclass
class Tally(_Sums):
    """What holds for some runs under every budget. Its counters are of calls, by model."""

    conversations: int = 0
    models: Counter[str] = field(default_factory=Counter)
    model_ids: Counter[str] = field(default_factory=Counter)
    unpriced: Counter[str] = field(default_factory=Counter)
    unlimited: Counter[str] = field(default_factory=Counter)
    unmarked: int = 0
    timed: int = 0
    with_needs: int = 0
    tools: Counter[str] = field(default_factory=Counter)  # How many conversations name each tool.
    # For each run that lacks its system text or tools, the tokens that were added to its calls.
    allowances: list[int] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    traces: list[bytes] = field(default_factory=list)  # For the page.


@dataclass
class Result:
    """All that is known of some runs. A run counts in every total or, if it is skipped, in none."""

    totals: dict[int | None, Totals] = field(default_factory=dict)
    bills: Bills = field(default_factory=Bills)
    tally: Tally = field(default_factory=Tally)

    def add(self, other: "Result") -> None:
        """Take in further runs."""
        for budget, totals in other.totals.items():
            self.totals.setdefault(budget, Totals()).add(totals)
        self.bills.add(other.bills)
        self.tally.add(other.tally)


class Replayer:
    """Replays runs, one at a time."""

    def __init__(self, registry: Registry, choices: Choices) -> None:
        self._revision = Revision(registry, Tokenizer(_TOKENIZER_CACHE_BYTES))
        self._choices = choices

    def warm_up(self) -> None:
        """Load the vocabulary that most counts need."""
        self._revision.tokenizer.count(["warm"], Encoding())

    def unpruned(self, run: Run) -> list[PlayedCall]:
        """The run's steps with no pruning. Raises `Refusal` if it cannot be read."""
        return list(play(self._revision, self._script(run)[0], None))

    def replay(
        self,
        run: Run,
        budgets: Sequence[int],
        traces: bool,
        progress: Callable[[float], None] = lambda part: None,
    ) -> Result:
        """The result of one run. `budgets` is ascending."""
        try:
            script, allowance = self._script(run)
            plays: dict[int | None, list[PlayedCall]] = {
                None: list(play(self._revision, script, None))
            }
            peak, ample = max((step.usage.tokens for step in plays[None]), default=0), None
            for budget in budgets:
                progress(len(plays) / (len(budgets) + 1))
                plays[budget] = steps = ample or list(play(self._revision, script, budget))
                if peak <= budget and not any(s.is_cut or s.is_refused for s in steps):
                    ample = steps  # Any larger budget would go the same way.
        except Refusal as refusal:
            return Result(tally=Tally(skipped=[f"{run.calls[-1].logged.place}: {refusal}"]))
        tally = _tally(script, plays[None])
        tally.allowances = [allowance] * bool(allowance)
        if self._choices.find:
            tally.findings = finding.find(self._revision, script, plays, self._choices.find)
        if traces and script.cues:
            tally.traces = [page.trace(script, plays)]
        totals = {budget: _totals(script, steps) for budget, steps in plays.items()}
        return Result(totals, _bills(script, plays[None]), tally)

    def _script(self, run: Run) -> tuple[Script, int]:
        """The script, and the tokens that its first bill shows for unlogged system and tools."""
        script = Script(self._revision, run, self._choices)
        options = pb.PruneOptions.FromString(self._choices.options)
        has_bills = any(cue.billed for cue in script.cues)
        if not has_bills or options.HasField("reserve_tool_tokens") or not script.lacks_opening:
            return script, 0
        pairs = zip(script.cues, play(self._revision, script, None), strict=True)
        lacking = next(cue.billed.tokens - step.bill.tokens for cue, step in pairs if cue.billed)
        if not 0 < lacking <= _LARGEST_OPENING:
            return script, 0
        script.reserve(round(lacking * script.cues[0].setup.headroom))
        return script, lacking


def _totals(script: Script, steps: Sequence[PlayedCall]) -> Totals:
    dollars, stumbles = sum(s.dollars for s in steps), sum(bool(s.missed) for s in steps)
    extra = stumbles * dollars / len(steps) if stumbles else 0  # Each is one more average call.
    cuts = sum(step.is_cut for step in steps)
    repairs = {
        (edit.message_index, edit.part_index, edit.cause)
        for step in steps
        for change in step.changes.values()
        for edit in change.edits
        if edit.cause not in _NOT_REPAIRS
    }
    return Totals(
        calls=len(steps),
        tokens=sum(step.bill.tokens for step in steps),
        cached_tokens=sum(step.bill.read for step in steps),
        dollars=dollars + extra,
        stumbles=stumbles,
        stumble_dollars=extra,
        calls_of_cut_runs=sum(cue.has_answer for cue in script.cues) if cuts else 0,
        overflows=sum(s.window is not None and s.bill.tokens > s.window for s in steps),
        refused=sum(step.is_refused for step in steps),
        cuts=cuts,
        repairs=Counter(finding.cause_name(cause) for *_, cause in sorted(repairs)),
    )


def _tally(script: Script, unpruned: Sequence[PlayedCall]) -> Tally:
    tally = Tally(conversations=1)
    tally.tools.update(
        {each.tool for read in script.message_texts.values() for each in read.passages}
    )
    for cue, step in zip(script.cues, unpruned, strict=True):
        model = cue.setup.model
        tally.models[model] += 1
        tally.model_ids[cue.setup.model_id] += 1
        if not cue.setup.has_price:
            tally.unpriced[model] += 1
        if step.window is None:
            tally.unlimited[model] += 1
        tally.unmarked += step.has_no_marker
        tally.timed += cue.time is not None
        tally.with_needs += bool(cue.needs)
    return tally


def _bills(script: Script, unpruned: Sequence[PlayedCall]) -> Bills:
    bills = Bills()
    for cue, step in zip(script.cues, unpruned, strict=True):
        if billed := cue.billed:
            bills.add(Bills(1, billed.tokens, step.bill.tokens))
            if billed.tells_cache and step.dollars:
                bills.add(Bills(0, 0, 0, cue.setup.dollars(billed), step.dollars, 1))
    return bills
