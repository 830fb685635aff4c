"""Make a run's calls under one budget, or with no pruning.

A history is kept from one call to the next, as in a stream, so a call costs only what is new. All
that is known of a cut comes from the pruned messages and the report.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from callprep.v1 import pruning_pb2 as pb
from callprep_server.replay import stumbles
from callprep_server.replay.prompt_cache import Prompt, PromptCache
from callprep_server.replay.script import Cue, Script
from callprep_server.replay.setups import Setup
from callprep_server.replay.usage import Usage
from callprep_server.service.envelope import Envelope
from callprep_server.service.history import History
from callprep_server.service.revision import Revision


class SentAs(NamedTuple):
    """What one message of the history has become."""

    sent: list[bytes]
    edits: list[pb.Edit]


class PlayedCall(NamedTuple):
    """One call, as it went."""

    usage: Usage  # In tokens as a budget counts them.
    bill: Usage  # In tokens as the provider is likely to bill them.
    dollars: float
    window: int | None
    has_no_marker: bool  # The provider needs a marker and the call has none, so nothing was cached.
    is_cut: bool  # The history was cut further.
    is_refused: bool  # It could not fit, and is priced as sent unpruned.
    missed: list[str]
    keep: int  # The changes to messages from this index on are forgotten before `changes` apply.
    changes: dict[int, SentAs]


class _Replayed(History):
    def _check_budget(self) -> None:
        """Go on past a call that does not fit, so that the next need not read everything again."""


class _Request:
    """What is sent, as the prompt that a cache sees and as the texts that the model does."""

    def __init__(self, script: Script, setup: Setup) -> None:
        self.prompt = Prompt(setup.opening)
        self.texts = [setup.system]  # One for each prefix of the prompt.
        self._script, self._setup = script, setup
        self._sent: list[list[bytes]] = []  # For each message of the history.

    def update(self, messages: Sequence[bytes], keep: int, changes: dict[int, SentAs]) -> None:
        sent, script = self._sent, self._script
        sent[keep:] = [[text] for text in messages[keep:]]
        for index, change in changes.items():
            sent[index] = change.sent
        start = min([keep, *changes])
        self.prompt.truncate(start)
        del self.texts[len(self.prompt.prefixes) :]
        for index in range(start, len(sent)):
            for text in sent[index]:
                self.prompt.append(index, *script.weigh(text, self._setup))
                self.texts.append(script.message_texts[text].text)


class _Sender:
    """Makes calls that have one setup."""

    def __init__(
        self, script: Script, setup: Setup, history: History, cache: PromptCache, saved: int
    ) -> None:
        self.setup = setup
        self.saved = saved  # The tokens that the latest call's edits saved.
        self._history, self._cache = history, cache
        self._pruned, self._unpruned = _Request(script, setup), _Request(script, setup)
        self._unpruned_to = 0  # That request is brought up to date only when it is needed.

    def send(self, cue: Cue, messages: Sequence[bytes], keep: int) -> PlayedCall:
        history, has_budget = self._history, self._history.plan.policy.budget is not None
        changed = history.update(keep, messages[keep:])
        report = pb.Report.FromString(history.report(changed if has_budget else ()))
        changes = dict(_changes(history, changed, report.edits)) if has_budget else {}
        self._unpruned_to = min(self._unpruned_to, keep)
        if has_budget:
            self._pruned.update(messages, keep, changes)
        is_pruned = has_budget and report.tokens_after <= report.budget
        request = self._pruned if is_pruned else self._whole(messages)
        usage = Usage(report.tokens_after if is_pruned else report.tokens_before)
        if rules := self.setup.rules:
            if cue.inherited:
                self._cache.inherit(request.prompt, rules, *cue.inherited)
            usage = self._cache.send(request.prompt, usage.tokens, rules, cue.time or 0)

        missed = []
        if is_pruned and report.HasField("first_changed_message"):
            missed = stumbles.missing(cue.needs, request.texts)
        if missed:  # A fact that the agent has dropped by itself is not the cut's loss.
            dropped = stumbles.missing(missed, self._whole(messages).texts)
            missed = [fact for fact in missed if fact not in dropped]
        before, self.saved = self.saved, report.tokens_before - report.tokens_after
        is_cut = self.saved > before and any(e.cause == pb.CAUSE_BUDGET for e in report.edits)
        needs_marker = rules is not None and rules.needs_markers and not rules.marks_end
        bill = usage.divided(self.setup.headroom)
        return PlayedCall(
            usage,
            bill,
            self.setup.dollars(bill),
            history.plan.window,
            has_no_marker=needs_marker and not request.prompt.marked,
            is_cut=is_cut and is_pruned,
            is_refused=has_budget and not is_pruned,
            missed=missed,
            keep=keep,
            changes=changes,
        )

    def _whole(self, messages: Sequence[bytes]) -> _Request:
        self._unpruned.update(messages, self._unpruned_to, {})
        self._unpruned_to = len(messages)
        return self._unpruned


def play(
    revision: Revision, script: Script, budget: int | None, options: bytes = b""
) -> Iterator[PlayedCall]:
    """The run's steps. `options` is a `PruneOptions` to merge into those of each call."""
    options += pb.PruneOptions(max_input_tokens=budget).SerializeToString()
    cache, messages, sender = PromptCache(), list[bytes](), None
    for cue in script.cues:
        keep = cue.keep
        messages[keep:] = cue.added
        if sender is None or sender.setup is not cue.setup:
            history = _history(revision, cue.setup, options, budget)
            sender, keep = (
                _Sender(script, cue.setup, history, cache, sender.saved if sender else 0),
                0,
            )
        yield sender.send(cue, messages, keep)


def _history(revision: Revision, setup: Setup, options: bytes, budget: int | None) -> History:
    plan, fields = revision.plan(Envelope(setup.format, setup.options + options, setup.rest))
    if budget is None:  # An alias may bring a budget of its own.
        plan = replace(plan, policy=replace(plan.policy, budget=None))
    return _Replayed(setup.format, plan, fields, revision.tokenizer)


def _changes(
    history: History, changed: Sequence[int], edits: Iterable[pb.Edit]
) -> Iterator[tuple[int, SentAs]]:
    by_message: defaultdict[int, list[pb.Edit]] = defaultdict(list)
    for edit in edits:
        by_message[edit.message_index].append(edit)
    for index in changed:
        if index in history.rewritten:
            sent = [bytes(each) for each in history.rewritten[index].texts()]
        else:
            sent = [] if index in history.removed else [history.texts[index]]
        yield index, SentAs(sent, by_message[index])
