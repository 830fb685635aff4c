"""What is the same for a run under every budget: its calls, and what each of them needed."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec.json_format import JsonFormat
from callprep_server.pruning.outline import ASSISTANT, SYSTEM
from callprep_server.replay.prompt_cache import CacheView, content_of
from callprep_server.replay.runs import Run
from callprep_server.replay.setups import Choices, Setup, format_of, setups_of
from callprep_server.replay.stumbles import Needs, turn_at, turn_starts
from callprep_server.replay.texts import MessageText, MessageTexts
from callprep_server.replay.usage import Usage
from callprep_server.service.envelope import Envelope
from callprep_server.service.revision import Revision
from callprep_server.tokens.meter import Meter


class Cue(NamedTuple):
    """A call, whose history is the first `keep` messages of the call before it and then `added`."""

    setup: Setup
    keep: int
    added: list[bytes]
    time: float | None = None
    billed: Usage | None = None
    needs: Collection[str] = ()
    has_answer: bool = False  # The log shows the model's answer, so the call's needs are known.
    # Set only on a run's first call. See `Run.inherited`.
    inherited: tuple[int, float] | None = None


class Script:
    """One run. Raises `Refusal` if it cannot be read."""

    def __init__(self, revision: Revision, run: Run, choices: Choices) -> None:
        self.run = run
        self.place = run.calls[0].logged.place
        format = format_of(run, choices.format)
        self.message_texts = MessageTexts(format)
        self._revision = revision
        self._weights: dict[str, dict[bytes, tuple[CacheView, int]]] = {}  # By model.
        self._meters: dict[str, tuple[Meter, JsonFormat]] = {}
        setups = setups_of(revision, run, format, choices)
        added = [self.message_texts.read(call.added) for call in run.calls]
        for call, setup in zip(run.calls, setups, strict=True):
            self._weigh_all(call.added, setup)
        cues = self._turns(setups[0], added[0]) if run.is_finished else self._calls(setups, added)
        needs = Needs(self.message_texts.values())
        self.cues: list[Cue] = []
        for cue, answer in cues:
            needs.see(map(self.message_texts.__getitem__, cue.added))
            self.cues.append(cue._replace(needs=needs.of(answer), has_answer=bool(answer)))

    def _turns(
        self, setup: Setup, whole: list[MessageText]
    ) -> Iterator[tuple[Cue, Sequence[MessageText]]]:
        """A finished run's calls: one before each of the model's turns.

        One more comes at the end, unless the model spoke last.
        """
        ends = turn_starts(whole) + [len(whole)] * (whole[-1].role != ASSISTANT)
        for keep, end in pairwise([0, *ends]):
            yield Cue(setup, keep, self.run.calls[0].added[keep:end]), turn_at(whole, end)

    def _calls(
        self, setups: list[Setup], added: list[list[MessageText]]
    ) -> Iterator[tuple[Cue, Sequence[MessageText]]]:
        """Each logged call. Its answer is the last of the model's turns that the next one adds."""
        for call, setup, later in zip(self.run.calls, setups, [*added[1:], []], strict=True):
            start = max(turn_starts(later), default=0)
            cue = Cue(setup, call.keep, call.added, call.logged.time, call.logged.billed)
            is_first = call is self.run.calls[0]
            yield (
                cue._replace(inherited=self.run.inherited if is_first else None),
                turn_at(later, start),
            )

    @property
    def lacks_opening(self) -> bool:
        """Whether the log has no tools or no system text for it, though the calls may have had."""
        first = self.cues[0]
        has_system = first.setup.system or self.message_texts[first.added[0]].role == SYSTEM
        return not (has_system and first.setup.has_tools)

    def reserve(self, tokens: int) -> None:
        """Add this many tokens to every call."""
        more = pb.PruneOptions(reserve_tool_tokens=tokens).SerializeToString()
        setups = {id(cue.setup): cue.setup for cue in self.cues}
        setups = {key: each._replace(options=each.options + more) for key, each in setups.items()}
        self.cues = [cue._replace(setup=setups[id(cue.setup)]) for cue in self.cues]

    def weigh(self, text: bytes, setup: Setup) -> tuple[CacheView, int]:
        """A message as a cache sees it, and its tokens."""
        if text not in self._weights[setup.model]:
            self._weigh_all([text], setup)
        return self._weights[setup.model][text]

    def _weigh_all(self, texts: Sequence[bytes], setup: Setup) -> None:
        if setup.model not in self._meters:
            plan, _ = self._revision.plan(Envelope(setup.format, setup.options, setup.rest))
            assert plan.costs, "a model is named, and counts are not skipped"
            meter = Meter(plan.costs, self._revision.tokenizer)
            self._meters[setup.model] = meter, setup.format(meter, plan.policy.profile, True)
        meter, format = self._meters[setup.model]
        messages, _ = format.read(texts, [], 0, 0)
        meter.frame(messages)
        weights = self._weights.setdefault(setup.model, {})
        for text, message in zip(texts, messages, strict=True):
            weights[text] = content_of(text), sum(part.tokens for part in message.parts)
