"""Choose the lines of a text that an extract keeps."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import accumulate, islice

from msgspec import Struct

from callprep_server.pruning.budget.extracts.failures import failure_places
from callprep_server.pruning.budget.extracts.headings import Headings
from callprep_server.pruning.budget.extracts.terms import line_keys
from callprep_server.pruning.budget.extracts.wrappers import Span, wrappers
from callprep_server.pruning.wording import GAP

_LONG_LINE = 200  # Characters. Of a longer one, only a piece is taken at a time.
_PIECE = 110  # Characters in such a piece.
_GAP_COST = 8  # Characters that the mark of one gap counts as.
_MOST_MISSES = 10  # A search ends once more than this many lines have not fit.
# Between two records of a list that is not JSON, as when Python prints its objects.
_RECORD_END = re.compile(r"[})], (?=[{(]|[A-Z]\w*\()")
_LAST_RECORD_END = re.compile(".*" + _RECORD_END.pattern, re.DOTALL)
# Where a long line is best divided: after a record, a sentence or an escaped line break, or a word.
_BREAKS = (
    _LAST_RECORD_END,
    re.compile(r".*(?:[.!?;] |[\u3002\uff01\uff1f]|\\n)", re.DOTALL),
    re.compile(r".*[\s,]", re.DOTALL),
)


class Focus(Struct, frozen=True, gc=False):
    """What the rest of the history says about a text's worth."""

    names: Sequence[bytes] = ()  # Names whose lines are worth keeping, the best first.
    repeated: Set[str] = frozenset()  # Lines that stand elsewhere too, as `line_keys` gives them.
    keeps_ends: bool = False  # Room that is left goes to both ends, and not to the start alone.


BOTH_ENDS = Focus(keeps_ends=True)


def extract_lines(text: str, room: int, focus: Focus, gap: str, spans: Sequence[Span] = ()) -> str:
    """About `room` characters of the text, with `gap` wherever some is left out.

    However small the room, `spans`, the first line and the first failure stay, with their wrappers.
    """
    choice = _Choice(text, room)
    failures = failure_places(text)
    for span in (choice.line_at(0), *spans):
        choice.keep(span)
    for place in islice(failures, 1):
        for span in choice.line_with_headings(place):
            choice.keep(span)
    choice.take(failures, room // 2)
    choice.take([len(text.rstrip()) - 1], room // 2)
    choice.take((text.find(name.decode()) for name in focus.names), room)
    if focus.repeated:
        choice.take(_new_lines(text, focus.repeated), room)
    else:
        if focus.keeps_ends:
            choice.take_end(choice.room // 2)
        choice.take_start(choice.room)
    choice.close_wrappers()
    return choice.written(gap)


def quote(text: str, places: Iterable[int]) -> str:
    """Only the lines at these places, within the ends of any wrappers around them."""
    choice = _Choice(text, 0)
    for place in places:
        choice.keep(choice.line_at(place))
    choice.close_wrappers()
    return choice.written(GAP)


class _Choice:
    """The spans that are kept so far, in order and apart, and the characters left for more."""

    def __init__(self, text: str, room: int) -> None:
        self.room = room
        self._text, self._headings = text, Headings(text)
        self._starts: list[int] = []
        self._stops: list[int] = []

    def line_at(self, place: int) -> Span:
        """The line around a place, or a piece of it if it is long."""
        text = self._text
        start = text.rfind("\n", max(place - _LONG_LINE, 0), place) + 1
        stop = text.find("\n", place, place + _LONG_LINE) + 1 or len(text)
        if stop - start <= _LONG_LINE:
            return start, stop
        if before := _LAST_RECORD_END.match(text, max(start, place - _LONG_LINE), place):
            start = before.end()
        elif place - start > _PIECE // 2:
            start = self._break(place - _PIECE // 2, place, or_else=place)
        if after := _RECORD_END.search(text, place, min(stop, place + _LONG_LINE)):
            stop = after.end()
        elif stop - place > _PIECE:
            stop = self._break(place + _PIECE // 2, place + _PIECE, or_else=place + _PIECE)
        return start, stop

    def line_with_headings(self, place: int) -> list[Span]:
        """The line around a place, and the lines above it that say whose it is."""
        line = self.line_at(place)
        return [line, *self._missing_headings(line[0])]

    def take(self, places: Iterable[int], most: int) -> None:
        """Keep those of the lines at the places that fit in `most` characters."""
        least_left, misses = max(self.room - most, 0), 0
        for place in places if self.room - least_left > _GAP_COST else ():
            if place < 0 or self._has(place, place + 1):
                continue
            spans = self.line_with_headings(place)
            if sum(stop - start + _GAP_COST for start, stop in spans) <= self.room - least_left:
                for span in spans:
                    self.keep(span)
            elif (misses := misses + 1) > _MOST_MISSES:
                return

    def take_start(self, most: int) -> None:
        """Keep `most` more characters from the start on, up to the end of a line if one is near."""
        stop = most
        for kept_start, kept_stop in zip(self._starts, self._stops, strict=True):
            stop += kept_stop - kept_start + _GAP_COST if kept_start <= stop else 0
        if most > 0:
            self.keep((0, self._line_break(stop - _LONG_LINE, stop)))

    def take_end(self, most: int) -> None:
        """Keep the last `most` characters, from the start of a line if one is near."""
        text = self._text
        if most > 0:
            start = max(len(text) - most, 0)
            reach = min(start + _LONG_LINE, len(text) - 1)
            start = text.find("\n", start, reach) + 1 or self._break(
                start, min(start + 20, reach), start
            )
            for span in [*self._missing_headings(start), (start, len(text))]:
                self.keep(span)

    def close_wrappers(self) -> None:
        """Keep both ends of each wrapper that anything is kept of."""
        open_ones, count = wrappers(self._text), 0
        while count != len(open_ones):  # An end's line may hold an end of another wrapper.
            count, waiting, open_ones = len(open_ones), open_ones, []
            for ends in waiting:
                if not self._has(ends[0][0], ends[1][1]):
                    open_ones.append(ends)
                    continue
                for start, stop in ends:
                    line = self.line_at(start)
                    is_short = line[1] - line[0] <= stop - start + _PIECE // 2
                    self.keep((line[0], max(line[1], stop)) if is_short else (start, stop))

    def keep(self, span: Span) -> None:
        """Keep a span whether or not it fits, and join it with those that it nearly touches."""
        start, stop = span
        first = bisect_left(self._stops, start - _GAP_COST)
        last = bisect_right(self._starts, stop + _GAP_COST)
        if first < last:
            start, stop = min(start, self._starts[first]), max(stop, self._stops[last - 1])
            self.room += sum(self._stops[first:last]) - sum(self._starts[first:last])
        self.room -= stop - start + _GAP_COST * (1 - last + first)
        self._starts[first:last], self._stops[first:last] = [start], [stop]

    def written(self, gap: str) -> str:
        """The kept spans, with the mark between them."""
        text, pieces, passed = self._text, [], 0
        for start, stop in [*zip(self._starts, self._stops, strict=True), (len(text), len(text))]:
            if start - passed <= _GAP_COST:
                start = passed
            else:
                before = "" if not passed or text[passed - 1].isspace() else " "
                after = "\n" if text[start - 1] == "\n" else " " * (start < len(text))
                pieces.append(before + gap + after)
            pieces.append(text[start:stop])
            passed = stop
        return "".join(pieces)

    def _missing_headings(self, start: int) -> list[Span]:
        if self._has(start - 1, start):  # The line before it has brought them.
            return []
        return [span for span in self._headings.above(start) if not self._has(span[0], span[0] + 1)]

    def _has(self, start: int, stop: int) -> bool:
        """Whether any of a span is kept."""
        return bisect_right(self._stops, start) < bisect_left(self._starts, stop)

    def _line_break(self, earliest: int, latest: int) -> int:
        if latest >= len(self._text):
            return len(self._text)
        earliest = max(earliest, 0)
        return self._text.rfind("\n", earliest, latest) + 1 or self._break(earliest, latest, latest)

    def _break(self, earliest: int, latest: int, or_else: int) -> int:
        for pattern in _BREAKS:
            if found := pattern.match(self._text, earliest, latest):
                return found.end()
        return or_else


def _new_lines(text: str, repeated: Set[str]) -> Iterator[int]:
    lines = text.split("\n")
    starts = accumulate([len(line) + 1 for line in lines], initial=0)
    return (
        start
        for key, start in zip(line_keys(lines), starts, strict=False)
        if key and key not in repeated
    )
