"""What one part says, in the forms that a cut compares and quotes.

Each form is a pure function of the part's text, made when it is first asked for. Most of what a cut
reads was read by the cut before, so a history keeps those readings. That saves time, and cannot
change a cut.
"""

import re
from collections.abc import Set
from functools import cached_property

from callprep_server.pruning.budget import conventions
from callprep_server.pruning.budget.extracts import calls
from callprep_server.pruning.budget.extracts.extract import extract
from callprep_server.pruning.budget.extracts.lines import BOTH_ENDS
from callprep_server.pruning.budget.extracts.terms import line_keys, names_in, unwrapped, words_in
from callprep_server.pruning.outline import FAILED, Part
from callprep_server.pruning.wording import HOW_TO_RECALL

_LONGEST_READ = 60_000  # Characters of one text in which lines and names are looked for.
_SHORTEST_LINE = 25  # Characters. A shorter line says little by itself.
_LONGEST_LINE = 400
_WHOLE_REPLY = 240  # Characters of a reply that a note quotes.
_WHOLE_REQUEST = 1000  # Characters of a user message that a note quotes.
_RECALL_MARK = re.compile(HOW_TO_RECALL.format(tool=r"\S+", id=r"[^\s\]]+"))  # Of an earlier cut.
# What a reading takes in memory, fitted to tracemalloc.
_EMPTY_BYTES = 500
_BYTES_PER_CHARACTER = 5


class Reading:
    """One part's text and the forms made from it. JSON is read as the values that it holds."""

    def __init__(self, part: Part, text: str) -> None:
        self.text = text
        self._has_failed = bool(part.flags & FAILED)

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        searched = min(len(self.text), _LONGEST_READ)
        return _EMPTY_BYTES + len(self.text) + searched * _BYTES_PER_CHARACTER

    @cached_property
    def keys(self) -> Set[str]:
        """Its lines without their numbers and indentation, by which they are compared."""
        return set(line_keys(self._searched.split("\n")))

    @cached_property
    def lines(self) -> dict[str, str]:
        """The lines that are worth quoting, in order, by their keys."""
        found: dict[str, str] = {}
        lines = [line for line in self._searched.split("\n") if len(line) >= _SHORTEST_LINE]
        for key, line in zip(line_keys(lines), lines, strict=True):
            if _SHORTEST_LINE <= len(key) <= _LONGEST_LINE and key not in found:
                found[key] = line
        return found

    @cached_property
    def names(self) -> list[bytes]:
        """Its paths, symbols and ids."""
        return names_in(self._searched)

    @cached_property
    def names_in_lines(self) -> Set[bytes]:
        """The names that occur in `lines`."""
        return set(words_in("\n".join(self.lines.values()))).intersection(self.names)

    @cached_property
    def as_request(self) -> str:
        """As much of a user message as a note quotes."""
        return extract(self.text.strip(), _WHOLE_REQUEST, BOTH_ENDS)

    @cached_property
    def as_reply(self) -> str:
        """As much of the model's prose as a note quotes."""
        return extract(self.text.strip(), _WHOLE_REPLY, BOTH_ENDS)

    @cached_property
    def as_answer(self) -> str:
        """The same for an answer to the user, with any refusal and its last question."""
        text = self.text.strip()
        spans = conventions.what_an_answer_turns_on(text)
        return extract(text, _WHOLE_REPLY, BOTH_ENDS, spans=spans)

    @cached_property
    def findings(self) -> list[str]:
        """The sentences of the model's prose in which it says what it has found out."""
        return conventions.findings(self.text)

    @cached_property
    def arguments(self) -> list[str]:
        """A call's short arguments, and the start of its long ones."""
        return list(calls.arguments(self.text))

    @cached_property
    def subject(self) -> calls.Subject:
        """What a call acts on."""
        return calls.subject(self.text)

    @cached_property
    def outcome(self) -> str:
        """How the call that gave this output ended."""
        return calls.outcome(self.text, self._has_failed)

    @cached_property
    def _searched(self) -> str:
        return unwrapped(_RECALL_MARK.sub("", self.text[:_LONGEST_READ]))


Readings = dict[Part, Reading]
