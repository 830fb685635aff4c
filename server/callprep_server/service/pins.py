"""Keep a stream's pins on their messages when its caller goes on from the pruned history.

Pins are indexes, and the pruned history is shorter than the one that it was made from. Messages are
compared loosely here, since a caller writes them again in its own way and moves its cache markers.
"""

from collections.abc import Sequence
from typing import Any

from callprep_server.codec.format import Format
from callprep_server.pruning.outline import MARKER_KEYS
from callprep_server.service.history import History, common_length


def follow(pins: frozenset[int], last: History, texts: list[Any], moved: bool) -> frozenset[int]:
    """The pins for `texts`, which take the place of the history `last`.

    `moved` says whether the pins have already left the indexes that the options gave.
    """
    format, held = last.format, last.texts
    if last.edited() and _goes_on_from(format, texts, pruned := last.pruned(), held):
        places = last.places()
        ahead = {pin + len(pruned) - len(held) for pin in pins if pin >= len(held)}
        return frozenset(ahead.union(places[pin] for pin in pins if pin in places))
    if not moved:
        return pins
    # A caller that went on from a pruned history may come back to the full one.
    return frozenset(
        _find(format, held[pin], texts, pin) if pin < len(held) else pin for pin in pins
    )


def _goes_on_from(
    format: Format, texts: Sequence[Any], pruned: Sequence[Any], held: Sequence[Any]
) -> bool:
    """Whether `texts` continues the `pruned` history rather than the full one, `held`.

    The first message that matches only one of the two decides.
    """
    for index in range(common_length(pruned, held), min(len(texts), len(pruned))):
        as_pruned = _alike(format, texts[index], pruned[index])
        if as_pruned != (index < len(held) and _alike(format, texts[index], held[index])):
            return as_pruned
    return False


def _find(format: Format, text: Any, texts: Sequence[Any], start: int) -> int:
    found = (at for at in range(start, len(texts)) if _alike(format, text, texts[at]))
    return next(found, start)


def _alike(format: Format, first: Any, second: Any) -> bool:
    if first == second:
        return True
    return bool(_loosely(format.plain(first)) == _loosely(format.plain(second)))


def _loosely(value: Any) -> Any:
    """The value without markers and what held them, and with a lone text block as its text."""
    if type(value) is list:
        items = [item for item in map(_loosely, value) if item != {}]
        only = items[0] if len(items) == 1 and type(items[0]) is dict else {}
        return only["text"] if only.keys() == {"type", "text"} else items
    if type(value) is dict:
        fields = {key: _loosely(item) for key, item in value.items() if key not in MARKER_KEYS}
        return {key: item for key, item in fields.items() if item != {} and item is not None}
    return value
