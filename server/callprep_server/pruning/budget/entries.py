"""What a note says of one removed call, reply or user message."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from callprep_server.pruning import wording
from callprep_server.pruning.budget import notes
from callprep_server.pruning.budget.extracts.extract import extract
from callprep_server.pruning.budget.extracts.failures import failure_places
from callprep_server.pruning.budget.extracts.lines import Focus, quote
from callprep_server.pruning.budget.extracts.terms import looks_like_json
from callprep_server.pruning.budget.originals import Originals
from callprep_server.pruning.budget.units import Request, Unit
from callprep_server.pruning.outline import ASSISTANT, CALL, FAILED, HOSTED, TEXT, Part

# In characters.
_WHOLE_OUTPUT = 160
_SEARCHED = 4000
_WHOLE_RECORD = 400
_WHOLE_REPLY = 240
_WHOLE_REQUEST = 1000
WHOLE_ARGUMENT = 120
_ALL_ARGUMENTS = 240
MOST_CALLS = 50  # Of one step.
_ALWAYS_READ = 300  # Tokens of an output.
_EXIT_CODE = re.compile(r"(?i)(?:exit(?:ed with)? code:? |<returncode>)-?[1-9]")  # At its start.
_ENDS = Focus(keeps_ends=True)


class Entry(Struct, gc=False):
    """A line that says what was done and how it ended, and what else is worth keeping of it."""

    head: str
    lines: Sequence[str] = ()

    def written(self, names: Sequence[bytes], output_names: Sequence[bytes]) -> str:
        """As it stands in a note."""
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
        messages, is_request = self._stage.messages, type(unit) is Request
        calls = [part for part in unit.parts if part.kind == CALL][:MOST_CALLS]
        texts = [
            p
            for p in unit.parts
            if p.kind == TEXT and (is_request or messages[p.at].role == ASSISTANT)
        ]
        if calls and not calls[-1].flags & HOSTED:
            return calls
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
            [link.call.name, *_arguments(self._originals.text(link.call))]
            if link and link.call
            else ["the output above"]
        )
        return " ".join(call) + wording.ENDED + wording.SHORTENED

    def without_output(self, call: Part) -> str:
        """A call's head for a user message: not even an argument that could quote an output."""
        link = self._stage.link_of.get(call)
        result = link.result if link else None
        words = [each for each in _arguments(self._originals.text(call)) if " " not in each]
        failed = wording.ENDED + wording.FAILED_CALL if result and result.flags & FAILED else ""
        return " ".join([self._name(call, result), *words[:1]]) + failed

    def _said(self, part: Part, unit: Unit) -> str:
        text = self._originals.text(part).strip()
        if type(unit) is Request:
            return wording.USER_SAID + extract(text, _WHOLE_REQUEST, _ENDS)
        head = wording.ASSISTANT_SAID + extract(text, _WHOLE_REPLY, _ENDS)
        output = unit.parts[-1]  # The agent may send its tools' outputs as user messages.
        if output.kind == TEXT and self._stage.messages[output.at].role != ASSISTANT:
            head += wording.ENDED + self._outcome(output)
        return head

    def _call(self, call: Part, unit: Unit) -> str:
        link_of = self._stage.link_of
        link = link_of.get(call)
        result = link.result if link else None
        head = " ".join([self._name(call, result), *_arguments(self._originals.text(call))])
        if result:
            return head + wording.ENDED + self._outcome(result)
        if any(p.flags & FAILED and p in link_of and link_of[p].needs is link for p in unit.parts):
            return head + wording.ENDED + wording.FAILED_CALL
        return head if call.flags & HOSTED else head + wording.ENDED + wording.NO_RESULT

    def _name(self, call: Part, result: Part | None) -> str:
        id = self._originals.recall_id(result) if result else ""
        return f"{call.name} (id {id})" if id else call.name

    def _outcome(self, output: Part) -> str:
        """A short output whole. Of a longer one, only how it failed, if it did."""
        has_failed = bool(output.flags & FAILED)
        if output.tokens > _ALWAYS_READ and output.at < self._outputs_read_from and not has_failed:
            return wording.LONG_OUTPUT
        text = self._originals.text(output).strip()
        if len(text) > _WHOLE_OUTPUT:
            skipped = max(len(text) - _SEARCHED, 0)  # How it ended stands at its end.
            found = (skipped + place for place in failure_places(text[skipped:]))
            code = _EXIT_CODE.search(text, 0, _WHOLE_OUTPUT)
            place = next(found, code.start() if code else 0 if has_failed else None)
            text = wording.LONG_OUTPUT if place is None else _failure(text, place)
        return wording.FAILED_CALL * has_failed + (text or wording.EMPTY_OUTPUT)


def _failure(output: str, place: int) -> str:
    """In JSON, a failure comes with the record that it belongs to."""
    record = extract(output, 0, _ENDS) if looks_like_json(output) else ""
    return record if 0 < len(record) <= _WHOLE_RECORD else quote(output, place)


def _arguments(input: str) -> Iterator[str]:
    """A call's short arguments, and the start of its long ones."""
    value: Any = input
    with suppress(ValueError, RecursionError):
        value = msgspec.json.decode(input)
    room = _ALL_ARGUMENTS
    for key, each in value.items() if type(value) is dict else [("input", input)]:
        if room < 0:
            yield "(and more arguments)"
            return
        text = each if type(each) is str else msgspec.json.encode(each).decode()
        if len(text) > WHOLE_ARGUMENT:
            start = text.lstrip()[:WHOLE_ARGUMENT].partition("\n")[0]
            text = f"({len(text)} characters, starting: {start})"
        elif type(each) is str:
            text = f'"{text}"'
        room -= len(key) + len(text)
        yield f"{key[:WHOLE_ARGUMENT]}={text}"
