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
from callprep_server.replay.usage import Usage
from callprep_server.service.history import History
from callprep_server.service.revision import Revision, Setting


class Change(NamedTuple):
    """What one message of the history has become."""

    sent: list[bytes]
    edits: list[pb.Edit]


class Step(NamedTuple):
    """One call, as it went."""

    usage: Usage
    dollars: float
    window: int | None
    has_no_marker: bool  # So the provider cached nothing.
    is_cut: bool  # The history was cut further.
    is_refused: bool  # It could not fit, and is priced as sent unpruned.
    missed: list[str]
    keep: int  # The changes to messages from this index on are forgotten before `changes` apply.
    changes: dict[int, Change]


class _Replayed(History):
    def _check_budget(self) -> None:
        """Go on past a call that does not fit, so that the next need not read everything again."""


class _Request:
    """The messages that are sent for each one of the history, and the prompt that they make."""

    def __init__(self, script: Script, cue: Cue) -> None:
        self.prompt = Prompt(cue.setup.opening)
        self._script, self._setup = script, cue.setup
        self._sent: list[list[bytes]] = []

    def update(self, messages: Sequence[bytes], keep: int, changes: dict[int, Change]) -> None:
        sent = self._sent
        sent[keep:] = [[text] for text in messages[keep:]]
        for index, change in changes.items():
            sent[index] = change.sent
        start = min([keep, *changes])
        self.prompt.truncate(start)
        for index in range(start, len(sent)):
            for text in sent[index]:
                self.prompt.append(index, *self._script.weigh(text, self._setup))

    def texts(self) -> Iterator[str]:
        """The newest first."""
        readings = self._script.readings
        yield from (readings[text].text for each in reversed(self._sent) for text in each)
        yield self._setup.system


def play(
    revision: Revision, script: Script, budget: int | None, options: bytes = b""
) -> Iterator[Step]:
    """The run's steps. `options` is a `PruneOptions` to merge into those of each call."""
    options += pb.PruneOptions(max_input_tokens=budget).SerializeToString()
    cache, messages = PromptCache(), list[bytes]()
    setup, saved = None, 0
    for number, cue in enumerate(script.cues):
        messages[cue.keep :] = cue.added
        keep = cue.keep
        if cue.setup is not setup:
            setup, keep, unpruned_to = cue.setup, 0, 0
            history = _history(revision, cue, options, budget)
            pruned, unpruned = _Request(script, cue), _Request(script, cue)
        changed = history.update(keep, messages[keep:])
        report = pb.Report.FromString(history.report(changed if budget else ()))
        changes = dict(_changes(history, changed, report.edits)) if budget else {}
        is_refused = bool(budget) and report.tokens_after > report.budget
        unpruned_to = min(unpruned_to, keep)
        if budget:
            pruned.update(messages, keep, changes)
        if budget and not is_refused:
            request, tokens = pruned, report.tokens_after
        else:
            unpruned.update(messages, unpruned_to, {})
            request, tokens, unpruned_to = unpruned, report.tokens_before, len(messages)

        missed = []
        if request is pruned and cue.needs and report.HasField("first_changed_message"):
            missed = stumbles.missing(cue.needs, pruned.texts())
        if missed and not script.run.is_finished:  # The agent may have dropped it by itself.
            whole = (script.readings[text].text for text in reversed(messages))
            missed = sorted(set(missed).difference(stumbles.missing(missed, whole)))

        usage, rules = Usage(tokens), setup.rules
        if rules:
            if not number and script.run.shared is not None:
                cache.inherit(request.prompt, rules, script.run.shared, script.run.shared_at)
            usage = cache.send(request.prompt, tokens, rules, cue.time or 0)
        has_marker = (
            not rules or not rules.needs_markers or rules.marks_end or request.prompt.marked
        )
        was_saved, saved = saved, report.tokens_before - report.tokens_after
        is_cut = saved > was_saved and any(edit.cause == pb.CAUSE_BUDGET for edit in report.edits)
        yield Step(
            usage,
            setup.dollars(usage),
            history.plan.window,
            not has_marker,
            is_cut and not is_refused,
            is_refused,
            missed,
            keep,
            changes,
        )


def _history(revision: Revision, cue: Cue, options: bytes, budget: int | None) -> History:
    setup = cue.setup
    plan, fields = revision.plan(Setting(setup.format, setup.options + options, setup.rest))
    if budget is None:  # An alias may bring a budget of its own.
        plan = replace(plan, policy=replace(plan.policy, budget=None))
    return _Replayed(setup.format, plan, fields, revision.tokenizer)


def _changes(
    history: History, changed: Sequence[int], edits: Iterable[pb.Edit]
) -> Iterator[tuple[int, Change]]:
    by_message: defaultdict[int, list[pb.Edit]] = defaultdict(list)
    for edit in edits:
        by_message[edit.message_index].append(edit)
    for index in changed:
        if index in history.rewritten:
            sent = [bytes(each) for each in history.rewritten[index].texts()]
        else:
            sent = [] if index in history.removed else [history.texts[index]]
        yield index, Change(sent, by_message[index])
