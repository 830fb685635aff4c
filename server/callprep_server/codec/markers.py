"""Note a message's cache markers and flaws as it is read, and look them up as it is edited."""

from collections.abc import Iterator, Sequence
from typing import Any

from callprep_server.codec import jsontext
from callprep_server.pruning.edits import Edit, RemoveCacheMarkers
from callprep_server.pruning.outline import (
    RESULT,
    Flaw,
    Kind,
    Marker,
    Message,
    Part,
)


def note_marker(message: Message, part: Part | None, found: Any, *path: str | int) -> None:
    """Note a cache marker, if that is what was found at `path` under the part or the message."""
    if type(found) is dict:
        if not isinstance(message.markers, list):
            message.markers = []
        message.markers.append(Marker(part, path, jsontext.encode(found), is_long_lived(found)))


def is_long_lived(marker: Any) -> bool:
    """Whether a cache marker asks for an hour."""
    return bool(jsontext.dig(marker, "ttl") == "1h")


def note_flaw(message: Message, part: Part | None, path: Any, value: bytes | None) -> None:
    """Note that the provider rejects what is at `path`, and would take this JSON, or nothing."""
    if not isinstance(message.flaws, list):
        message.flaws = []
    message.flaws.append(Flaw(part, path, value))


def staying_markers(message: Message, edits: Sequence[Edit]) -> dict[Part | None, Marker]:
    """The last cache marker of each part that keeps its markers."""
    markers = {marker.part: marker for marker in message.markers}
    for edit in edits:
        if type(edit) is RemoveCacheMarkers:
            markers.pop(edit.part, None)
    return markers


def moves_to_front(kinds: Sequence[Kind], kind: Kind) -> Iterator[tuple[int, int]]:
    """The moves, from and to, that bring all results or the first thinking block to the front."""
    places = [index for index, each in enumerate(kinds) if each == kind]
    for target, source in enumerate(places if kind == RESULT else places[:1]):
        if source != target:
            yield source, target
