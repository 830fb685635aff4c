"""What a note says of one removed call, reply or user message."""

from collections.abc import Sequence

from msgspec import Struct

from callprep_server.pruning import wording
from callprep_server.pruning.budget import notes
from callprep_server.pruning.budget.originals import Originals
from callprep_server.pruning.budget.units import Request, Unit
from callprep_server.pruning.outline import ASSISTANT, CALL, FAILED, HOSTED, TEXT, Part

MOST_CALLS = 50  # Of one step.
_ALWAYS_READ = 300  # Tokens. An output up to this size is read for its outcome, however old it is.


class Entry(Struct, gc=False):
    """A line that says what was done and how it ended, and what else is worth keeping of it."""

    head: str
    lines: Sequence[str] = ()

    def written(self, names: Sequence[bytes], output_names: Sequence[bytes]) -> str:
        """The entry's text in a note, with the names from its call's input and output."""
        details = [wording.SOME_LINES, *self.lines] if self.lines else []
        for label, listed in ((wording.INPUT_NAMES, names), (wording.OUTPUT_NAMES, output_names)):
            details += [label + b" ".join(listed).decode()] if listed else []
        return notes.entry(self.head, details)


class Heads(dict[Part, str]):
    """The first line of the entry for each part, written when it is first asked for."""

    def __init__(self, originals: Originals, outputs_read_from: int) -> None:
        self._outputs_read_from = outputs_read_from
        self._originals = originals
        self._stage = originals.stage

    def subjects(self, unit: Unit) -> list[Part]:
        """The parts that a unit's record is about: its calls, or else what was said."""
        calls = [part for part in unit.parts if part.kind == CALL][:MOST_CALLS]
        if calls and not calls[-1].flags & HOSTED:
            return calls
        messages, is_request = self._stage.messages, type(unit) is Request
        texts = [
            p
            for p in unit.parts
            if p.kind == TEXT and (is_request or messages[p.at].role == ASSISTANT)
        ]
        return calls + (texts if is_request else texts[-1:])

    def of(self, part: Part, unit: Unit) -> str:
        """The head for one of a unit's subjects."""
        if part not in self:
            self[part] = self._call(part, unit) if part.kind == CALL else self._said(part, unit)
        return self[part]

    def shortened(self, output: Part) -> str:
        """The head for an output that stays as an extract."""
        link = self._stage.link_of.get(output)
        call = (
            [link.call.name, *self._originals.read(link.call).arguments]
            if link and link.call
            else ["the output above"]
        )
        return " ".join(call) + wording.ENDED + wording.SHORTENED

    def without_output(self, call: Part) -> str:
        """A call's head for a note in a user message, with nothing that could quote an output."""
        link = self._stage.link_of.get(call)
        result = link.result if link else None
        words = [each for each in self._originals.read(call).arguments if " " not in each]
        failed = wording.ENDED + wording.FAILED_CALL if result and result.flags & FAILED else ""
        return " ".join([self._name(call, result), *words[:1]]) + failed

    def _said(self, part: Part, unit: Unit) -> str:
        reading = self._originals.read(part)
        if type(unit) is Request:
            name = self._stage.messages[part.at].speaker
            who = wording.NAMED_USER_SAID.format(name=name) if name else wording.USER_SAID
            return who + reading.as_request
        output = unit.parts[-1]  # The agent may send its tools' outputs as user messages.
        if output.kind == TEXT and self._stage.messages[output.at].role != ASSISTANT:
            return wording.ASSISTANT_SAID + reading.as_reply + wording.ENDED + self._outcome(output)
        return wording.ASSISTANT_SAID + reading.as_answer

    def _call(self, call: Part, unit: Unit) -> str:
        link_of = self._stage.link_of
        link = link_of.get(call)
        result = link.result if link else None
        head = " ".join([self._name(call, result), *self._originals.read(call).arguments])
        if result:
            return head + wording.ENDED + self._outcome(result)
        if any(p.flags & FAILED and p in link_of and link_of[p].needs is link for p in unit.parts):
            return head + wording.ENDED + wording.FAILED_CALL
        return head if call.flags & HOSTED else head + wording.ENDED + wording.NO_RESULT

    def _name(self, call: Part, result: Part | None) -> str:
        id = self._originals.recall_id(result) if result else ""
        return f"{call.name} (id {id})" if id else call.name

    def _outcome(self, output: Part) -> str:
        is_old = output.tokens > _ALWAYS_READ and output.at < self._outputs_read_from
        if is_old and not output.flags & FAILED:
            return wording.LONG_OUTPUT
        return self._originals.read(output).outcome
