"""Make JSON smaller and keep it JSON. Items and long values go, and nothing moves.

    [{"id":"a1","status":"paid","lines":["[…] 9 items in all"]},"[…]",
     {"id":"a7","status":"failed","lines":["[…] 2 items in all"]},"[…] 40 items in all"]

Values are handled as their own text, so what is kept is spelled as it was.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby

import msgspec
from msgspec import Raw

from callprep_server.pruning.budget.extracts.failures import has_failure
from callprep_server.pruning.budget.extracts.lines import Focus, extract_lines
from callprep_server.pruning.budget.extracts.terms import looks_like_json
from callprep_server.pruning.wording import GAP, MORE_ITEMS

_OBJECT = msgspec.json.Decoder(dict[str, Raw]).decode
_ARRAY = msgspec.json.Decoder(list[Raw]).decode
_STRING = msgspec.json.Decoder(str).decode
_encode = msgspec.json.encode
_MARK = re.compile(
    rb'"%s(%s)?"' % (re.escape(GAP).encode(), MORE_ITEMS.format(count=r"\d+").encode())
)
# Keys of the fields that identify a record or give its status.
_TELLING_KEY = re.compile(
    r"(?i:(?:.*[_-])?(?:id|name|number|key|type|status|state))|.*(?:Id|Status)"
)

_SHORT = 100  # Bytes. A value up to this size stays whole.
_WIDEST_RECORD = 30  # An object with more fields may lose some.
_OUTERMOST = 2  # A list up to this depth keeps its first item, or the extract would say nothing.
_DEEPEST = 12  # A long object or list at this depth is replaced by a gap.


class Structure:
    """Makes one extract of JSON. Its gaps are marked `gap`, within strings."""

    def __init__(self, focus: Focus, gap: str) -> None:
        self._focus = focus
        self._gap = gap

    def of_text(self, text: str, room: int, depth: int = 0) -> str | None:
        """An extract of about `room` characters, or None if the text is not JSON."""
        if looks_like_json(text):
            with suppress(ValueError, RecursionError):
                value = msgspec.json.format(text.encode(), indent=-1)
                return self._value(value, room * len(text.encode()) // len(text), depth).decode()
        return None

    def _value(self, value: bytes, room: int, depth: int) -> bytes:
        if len(value) <= max(room, _SHORT):
            return value
        if value.startswith(b'"'):
            text = _STRING(value)
            room = room * len(text) // len(value)
            inner = self.of_text(text, room, depth + 1) if depth < _DEEPEST else None
            return _encode(inner or extract_lines(text, room, self._focus, self._gap))
        if depth >= _DEEPEST:
            return _encode(self._gap)
        if value.startswith(b"{"):
            return self._object(_OBJECT(value), room, depth + 1)
        if value.startswith(b"["):
            return self._array(list(map(bytes, _ARRAY(value))), room, depth + 1)
        return value

    def _object(self, fields: dict[str, Raw], room: int, depth: int) -> bytes:
        """Shorten an object. A narrow one keeps all its fields; a wide one, ids first."""
        was_cut = fields.pop(GAP, None) is not None
        keys, values = [_encode(key) + b":" for key in fields], list(map(bytes, fields.values()))
        if len(fields) <= _WIDEST_RECORD:
            kept = {at: self._value(value, 0, depth) for at, value in enumerate(values)}
        else:
            telling = [at for at, key in enumerate(fields) if _TELLING_KEY.fullmatch(key)]
            kept = {at: values[at] for at in telling[:_WIDEST_RECORD] if len(values[at]) <= _SHORT}
            self._choose(kept, values, room, depth, frame=sum(map(len, keys)) // len(keys))
        self._fill(kept, values, room - sum(len(keys[at]) for at in kept), depth)
        written = [keys[at] + kept[at] for at in sorted(kept)]
        if was_cut or len(kept) < len(values):
            written.append(_encode(self._gap) + b':""')
        return b"{%s}" % b",".join(written)

    def _array(self, items: list[bytes], room: int, depth: int) -> bytes:
        """Shorten a list. Items keep their order, and the last gap gives their total."""
        marks = {at: found for at, item in enumerate(items) if (found := _MARK.fullmatch(item))}
        counts = [found[1].decode() for found in marks.values() if found[1]]
        shows_first = len(items) == 1 or (room > 0 and depth <= _OUTERMOST)
        kept = {0: self._value(items[0], 0, depth)} if shows_first else {}
        self._choose(kept, items, room, depth)
        self._fill(kept, items, room, depth)
        written, last_gap = list[bytes](), -1
        for stays, run in groupby(range(len(items)), lambda at: at in kept and at not in marks):
            if not stays:
                last_gap = len(written)
            written += [kept[at] for at in run] if stays else [_encode(self._gap)]
        if last_gap >= 0:
            count = counts[0] if counts else MORE_ITEMS.format(count=len(items))
            written[last_gap] = _encode(self._gap + count)
        return b"[%s]" % b",".join(written)

    def _choose(
        self, kept: dict[int, bytes], values: list[bytes], room: int, depth: int, frame: int = 0
    ) -> None:
        """Add values in their shortest form while they fit: failures first, and then in order."""
        room -= sum(len(value) + frame for value in kept.values())
        failed = self._failed(values)
        first_failed = next(failed, None)
        if first_failed is None and room <= 0:
            return
        for at in chain([] if first_failed is None else [first_failed], failed, range(len(values))):
            if at not in kept:
                least = self._value(values[at], 0, depth)
                if (room := room - len(least) - frame - 1) < 0 and at != first_failed:
                    return
                kept[at] = least

    def _fill(self, kept: dict[int, bytes], values: list[bytes], room: int, depth: int) -> None:
        """Share the room that is left among the values that are not whole."""
        room -= sum(len(value) + 1 for value in kept.values())
        partial = [at for at in kept if kept[at] is not values[at]]
        for done, at in enumerate(sorted(partial, key=lambda at: len(values[at]))):
            share = max(room // (len(partial) - done), min(room, _SHORT))
            if share > 0:
                least = len(kept[at])
                kept[at] = self._value(values[at], least + share, depth)
                room -= len(kept[at]) - least

    @staticmethod
    def _failed(values: list[bytes]) -> Iterator[int]:
        if has_failure(b",\n".join(values)):
            yield from (at for at, value in enumerate(values) if has_failure(value))
