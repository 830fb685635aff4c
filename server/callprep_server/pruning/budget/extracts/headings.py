"""Find the lines that say whose a line is.

Kept without them, a line would seem to belong to whatever stands before the gap: one order's status
to another order, or a row of stock to the table of prices.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from callprep_server.pruning.budget.extracts.wrappers import Span

# All of these are in characters.
_REACH = 2000  # How far back a record or an enclosing line is looked for.
_WHOLE_RECORD = 300  # Of a longer record, only the first line is taken.
_LONGEST_HEADING = 200
# `key: value`, perhaps as the first of a list's item, or an element on one line.
_FIELD = re.compile(r"[ \t]*(?P<item>- )?(?P<key>[A-Za-z_][\w .-]{0,30}:(?=\s|$)|<\w+(?=.*</))")
# A Markdown table's header with its title, or the file that a diff is of.
_HEADER = re.compile(r"\n((?:#+ .{1,200}\n\s?\s?)?\|.{1,400}\n\|[-:| ]+\r?\n|\+\+\+ .{1,200}\n)")


class Headings:
    """The headings in one text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def above(self, start: int) -> Iterator[Span]:
        """The spans that the line at `start` must not be kept without."""
        text = self._text
        if not start or text[start - 1] != "\n":
            return
        line = text[start : start + _LONGEST_HEADING].partition("\n")[0]
        if (field := _FIELD.match(line)) and (first := self._record_start(start, field)) < start:
            is_short = start - first <= _WHOLE_RECORD
            yield (first, start) if is_short else self._line(first)
        if depth := _indent(line):
            yield from self._enclosing(start, depth)
        if line.startswith(("|", "+", "-", " ", "@")) and (
            count := bisect_left(self._headers, (start, 0))
        ):
            header = self._headers[count - 1]
            if text.startswith("+", header[0]) != line.startswith("|"):
                yield header

    @cached_property
    def _headers(self) -> list[Span]:
        if "\n|" not in self._text and "\n+++ " not in self._text:
            return []
        return [(each.start(), each.end() - 1) for each in _HEADER.finditer("\n" + self._text)]

    def _record_start(self, start: int, field: re.Match[str]) -> int:
        """Where the record of the field at `start` begins. No key comes twice in one."""
        keys = {field[0]}
        for earlier, line in self._lines_before(start):
            if field["item"] or not (found := _FIELD.match(line)) or found[0] in keys:
                break
            start, field = earlier, found
            keys.add(found[0])
        return start

    def _enclosing(self, start: int, depth: int) -> Iterator[Span]:
        """The less indented lines above, such as a line's function and its class."""
        for earlier, line in self._lines_before(start):
            if line.strip() and (own := _indent(line)) < depth:
                yield self._line(earlier)
                if not (depth := own):
                    return

    def _lines_before(self, start: int) -> Iterator[tuple[int, str]]:
        """Each line within reach and its start, the nearest first."""
        lines = self._text[max(start - _REACH, 0) : start].split("\n")
        for line in reversed(lines[start > _REACH : -1]):
            start -= len(line) + 1
            yield start, line

    def _line(self, start: int) -> Span:
        stop = start + _LONGEST_HEADING
        return start, self._text.find("\n", start, stop) + 1 or stop


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
