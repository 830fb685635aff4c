"""Follow a text through a run: when it came, when a budget lost it and why, and what keeps it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from callprep.v1 import pruning_pb2 as pb
from callprep_server.pruning.outline import ASSISTANT, CALL, REASONING, RESULT, SYSTEM
from callprep_server.replay.scenario import PlayedCall, SentAs, play
from callprep_server.replay.script import Script
from callprep_server.replay.texts import MessageText, Passage
from callprep_server.service.revision import Revision

_RULES = {pb.CAUSE_REASONING_RULE: "reasoning: none", pb.CAUSE_TOOL_CALLS_RULE: "toolCalls: none"}


class _Sighting(NamedTuple):
    """The text at one call."""

    holders: dict[int, bytes]  # The messages of the full history that have it, by index.
    is_sent: bool
    changes: dict[int, SentAs]  # What has become of those messages, where they are edited.


def cause_name(cause: pb.Cause.ValueType) -> str:
    """Such as `bound-thinking`."""
    return pb.Cause.Name(cause).removeprefix("CAUSE_").lower().replace("_", "-")


def find(
    revision: Revision, script: Script, plays: Mapping[int | None, Sequence[PlayedCall]], text: str
) -> list[dict[str, Any]]:
    """One finding if the run has the text, in any letter case. Calls count from 1."""
    search = _Search(revision, script, text)
    whole = list(search.sightings(plays[None]))
    came = next((at for at, each in enumerate(whole) if each.is_sent), None)
    if came is None:
        return []
    index, message = min(whole[came].holders.items(), default=(None, None))
    dropped = next((at for at in range(came, len(whole)) if not whole[at].is_sent), None)
    finding = {
        "conversation": script.place,
        "calls": len(whole),
        "cameAtCall": came + 1,
        "messageIndex": index,
        "source": search.source(script.message_texts[message]) if message else "the system text",
        "droppedByAgentAtCall": dropped and dropped + 1,
        "budgets": [search.fate(budget, steps) for budget, steps in plays.items() if budget],
    }
    return [finding]


class _Search:
    def __init__(self, revision: Revision, script: Script, text: str) -> None:
        self._revision, self._script, self._text = revision, script, text.casefold()
        self._is_in = cache(lambda message: bool(self._passage(script.message_texts[message])))

    def sightings(self, steps: Iterable[PlayedCall]) -> Iterator[_Sighting]:
        holders: dict[int, bytes] = {}
        changes: dict[int, SentAs] = {}
        senders: set[int] = set()  # Changed messages whose new form has the text.
        for cue, step in zip(self._script.cues, steps, strict=True):
            holders = {at: text for at, text in holders.items() if at < cue.keep}
            holders |= {at: m for at, m in enumerate(cue.added, cue.keep) if self._is_in(m)}
            changes = {at: change for at, change in changes.items() if at < step.keep}
            changes |= {at: change for at, change in step.changes.items() if at in holders}
            senders = {at for at in senders if at < step.keep and at not in step.changes}
            senders |= {at for at, c in step.changes.items() if any(map(self._is_in, c.sent))}
            is_sent = senders or holders.keys() - changes.keys() or (holders and step.is_refused)
            yield _Sighting(
                holders, bool(is_sent) or self._text in cue.setup.system.casefold(), changes
            )

    def fate(self, budget: int, steps: Sequence[PlayedCall]) -> dict[str, Any]:
        sightings = list(self.sightings(steps))
        lost = [at for at, each in enumerate(sightings) if each.holders and not each.is_sent]
        fate: dict[str, Any] = {"maxInputTokens": budget, "cutAtCall": None}
        if not lost:
            return fate
        then = sightings[lost[0]]
        index = max(then.holders)
        edits = [e for e in then.changes[index].edits if e.cause != pb.CAUSE_CACHE_MARKER]
        cause = next((e.cause for e in edits if e.cause != pb.CAUSE_EMPTY), pb.CAUSE_EMPTY)
        back = next((at for at in range(lost[0], len(steps)) if sightings[at].is_sent), None)
        refusals = sum(step.is_refused for step in steps)
        keepers = self._keepers(budget, index, then.holders[index], refusals)
        return fate | {
            "cutAtCall": lost[0] + 1,
            "messageIndex": index,
            "action": "shortened" if then.changes[index].sent else "removed",
            "cause": cause_name(cause),
            "backAtCall": back and back + 1,
            "callsWithout": len(lost),
            "keptBy": _RULES.get(cause) or next(keepers, None),
        }

    def _keepers(self, budget: int, index: int, message: bytes, refusals: int) -> Iterator[str]:
        """The pins, as in a config, under which a replay never loses the text and still fits."""
        passage = self._passage(self._script.message_texts[message])
        pins = {}
        if not self._script.run.calls[0].logged.is_respelled:
            pins[f"pinnedMessages: [{index}]"] = pb.PruneOptions(pinned_messages=[index])
        if passage and (tool := passage.tool):
            names = pb.ToolNames(names=[tool])
            pins = {
                f"pinnedLatest: [{tool}]": pb.PruneOptions(pinned_latest=names),
                f"pinnedTools: [{tool}]": pb.PruneOptions(pinned_tools=names),
                **pins,
            }
        for name, options in pins.items():
            steps = list(play(self._revision, self._script, budget, options.SerializeToString()))
            is_kept = all(each.is_sent or not each.holders for each in self.sightings(steps))
            if is_kept and sum(step.is_refused for step in steps) <= refusals:
                yield name

    def source(self, said: MessageText) -> str:
        passage = self._passage(said)
        if passage and passage.kind in (CALL, RESULT):
            return f"a {'call' if passage.kind == CALL else 'result'} of {passage.tool or 'a tool'}"
        if passage and passage.kind == REASONING:
            return "the model's reasoning"
        speakers = {SYSTEM: "the system text", ASSISTANT: "the model's text"}
        return speakers.get(said.role, "a user message")

    def _passage(self, said: MessageText) -> Passage | None:
        for each in said.passages:
            if self._text in each.text.casefold() or self._text in each.written.casefold():
                return each
        return None
