"""Split a JSON request into its messages and the rest, and put it together again."""

import secrets
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from callprep.v1 import pruning_pb2 as pb
from callprep_server.codec import detection, jsontext
from callprep_server.codec.format import Fields, Format
from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.misread import as_misread
from callprep_server.errors import Refusal, invalid

# Takes the place of the messages that are already split. It is random, so no caller can send it.
_STAND_IN = b'"%s"' % secrets.token_hex(16).encode()
_FORMAT_NUMBERS = frozenset(pb.Format.values())
_SAMPLE_BYTES = 256
_BETWEEN_VALUES = b", \t\r\n"
_BODY_OR_LIST: Any = msgspec.json.Decoder(dict[str, Raw] | list[Raw])


def format_for(number: int, field: str) -> type[JsonFormat]:
    """The format that a request names."""
    if not number or number not in _FORMAT_NUMBERS:
        raise invalid(field, f"is required, and {number} is not a Format")
    format: type[JsonFormat] = detection.json_format(number)
    return format


class Document:
    """A request body, or a bare list of messages. It does not change once it is made."""

    def __init__(
        self, format: type[JsonFormat], text: bytes, earlier: "Document | None" = None
    ) -> None:
        """Messages that `text` shares with an `earlier` document are not split again."""
        self.format, self.text = format, text
        self.messages: list[Raw] = []
        self.rest = b""  # The body without its messages.
        self.pointer = ""  # To the list of messages.
        self.is_list = True
        self._body: dict[str, Raw] | None = None
        self._list: Raw | None = None  # The list's own text, until `_span` says where it is.
        self._span: tuple[int, int] | None = None
        # The length of the text that the first messages are slices of.
        self._sliced_bytes = len(text)
        if not (earlier and earlier.format is format and self._continue(earlier)):
            self._split(text)

    def _continue(self, earlier: "Document") -> bool:
        """Split only what follows the messages shared with `earlier`. Say if that worked."""
        shared, start, end = earlier._shared_with(self.text)
        # Reusing its slices would keep too much of the old text alive.
        if 2 * end < earlier._sliced_bytes:
            return False
        jsontext.check_values(self.text)
        try:
            self._split(b"".join((self.text[: start + 1], _STAND_IN, self.text[end:])))
        except Refusal:
            return False  # Splitting the whole text will give the error's true position.
        listed = self._list
        if listed is None or not self.messages or bytes(self.messages[0]) != _STAND_IN:
            return False
        # Copies, since a slice would keep the body's other fields alive with it.
        self.messages = earlier.messages[:shared] + [each.copy() for each in self.messages[1:]]
        self._list, self._span = None, (start, end + len(listed) - len(_STAND_IN) - 1)
        self._sliced_bytes = earlier._sliced_bytes
        return True

    def _shared_with(self, text: bytes) -> tuple[int, int, int]:
        """How many of these messages `text` starts with too.

        The other two values are the offsets at which their list starts and the last of them ends.
        """
        own = memoryview(self.text)
        if (span := self._span) is None:
            if self._list is None:
                return 0, 0, 0
            listed = jsontext.unmask(bytes(self._list))
            start = self.text.find(listed[:_SAMPLE_BYTES])
            if start < 0 or not self.text.startswith(listed, start):
                return 0, 0, 0
            span = (start, start + len(self._list))
        same, end = common_bytes(self.text, text), span[1] - 1
        for count in range(len(self.messages), 0, -1):
            while own[end - 1] in _BETWEEN_VALUES:
                end -= 1
            if end < same:
                return count, span[0], end
            end -= len(self.messages[count - 1])
        return 0, 0, 0

    def _split(self, text: bytes) -> None:
        format = self.format
        self.messages, self._list, self.is_list = [], None, True
        text = text.removeprefix(jsontext.BOM)
        found = jsontext.parse(text, "json", _BODY_OR_LIST)
        if isinstance(found, list):
            self.messages, self._list = found, Raw(text.strip())
            return
        self._body, self.pointer = found, f"/{format.key}"
        history = found.get(format.key)
        self.rest = jsontext.encode({**found, format.key: None})
        if history and memoryview(history)[0] == ord("["):
            self.messages, self._list = jsontext.LIST.decode(history), history
            found[format.key] = jsontext.ABSENT
            return
        self.is_list = False
        is_stored = format.is_stored(found)
        seen = None if history or is_stored else detection.of_body(found)
        if seen:
            raise detection.refusal(format.key, format.name, seen)
        if not (format.takes_bare_content if history else is_stored):
            raise invalid(format.key, "is required, and must be a list")
        if history and memoryview(history)[0] != ord("n"):
            self.messages = [history]

    def join(self, messages: Sequence[jsontext.Text], fields: Fields | None = None) -> bytes:
        """The document with these messages, and perhaps these fields, in place of its own."""
        opening, closing = b"[", b"]"
        if self._body is not None:
            # A NUL cannot be in JSON, so it marks the place.
            shell = jsontext.encode({**self._body, **(fields or {}), self.format.key: Raw(b"\0")})
            before, after = shell.split(b"\0")
            opening, closing = before + opening, closing + after
        pieces: list[jsontext.Text] = [b","] * (2 * len(messages) + 1) if messages else [b"", b""]
        pieces[1:-1:2] = messages
        pieces[0], pieces[-1] = opening, closing
        return jsontext.unmask(b"".join(pieces))


def common_bytes(first: bytes, second: bytes) -> int:
    """The length of two texts' common start. It bisects, so each byte is compared about once."""
    view, known, most = memoryview(first), 0, min(len(first), len(second))
    while known < most:
        middle = (known + most + 1) // 2
        if second.startswith(view[known:middle], known):
            known = middle
        else:
            most = middle - 1
    return known


def read_fields(format: type[Format], rest: bytes) -> Fields:
    """A body's other fields as plain objects, once they are known to be of this format."""
    jsontext.check_depth(rest, 0)
    try:
        fields: dict[str, Any] = jsontext.value(rest) or {}
    except msgspec.ValidationError as error:
        raise invalid("json", as_misread(error).problem) from None
    if type(extra := fields.get("extra_body")) is dict:  # The SDKs send these as the body's own.
        fields |= extra
    seen, field = detection.of_fields(fields) or ("", "")
    if format.name == "openai-chat" and "system" in fields and seen in ("", format.name):
        seen, field = "anthropic", "system"
    if seen and seen != format.name:
        raise detection.refusal(field, format.name, seen)
    return fields
