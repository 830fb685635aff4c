"""What a message says, in the same terms for every format."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from callprep_server.codec.json_format import JsonFormat
from callprep_server.codec.transcript import Transcript
from callprep_server.pruning.outline import CALL, RESULT, Kind, Part
from callprep_server.pruning.profile import NO_PROVIDER


class Passage(NamedTuple):
    """One part of a message."""

    kind: Kind
    tool: str  # Of a call or a result.
    text: str  # For a call, the strings in its input, a line each.
    written: str  # For a call, each argument under its name. Otherwise the same as `text`.


class MessageText(NamedTuple):
    """One message. Its role is one of the outline's."""

    role: int
    passages: list[Passage]
    text: str  # Of all its passages.


class MessageTexts(dict[bytes, MessageText]):
    """The texts of one conversation's messages, by their JSON. Each is made when first used."""

    def __init__(self, format: type[JsonFormat]) -> None:
        self._transcript = Transcript()
        self._format = format(self._transcript, NO_PROVIDER, in_body=False)
        self._tools: dict[str, str] = {}  # By call id.

    def __missing__(self, text: bytes) -> MessageText:
        return self.read([text])[0]

    def read(self, texts: Sequence[bytes]) -> list[MessageText]:
        """Read messages that stand in a row. Raises `Refusal` if they are not of the format."""
        message_texts = []
        for message in self._format.read(texts, [], 0, 0)[0]:
            passages = [self._passage(part) for part in message.parts]
            message_texts.append(
                MessageText(message.role, passages, "\n".join(p.text for p in passages))
            )
        self._transcript.pieces.clear()
        self.update(zip(texts, message_texts, strict=True))
        return message_texts

    def _passage(self, part: Part) -> Passage:
        text = "\n".join(self._transcript.pieces.get(part, ()))
        if part.kind != CALL:
            tool = part.name or self._tools.get(part.id, "") if part.kind == RESULT else ""
            return Passage(part.kind, tool, text, text)
        self._tools[part.id] = part.name
        try:
            input = json.loads(text)
        except (ValueError, RecursionError):  # Some tools take free text.
            input = text
        if isinstance(input, dict):
            text = "\n".join(f"{name}: {_plain(value)}" for name, value in input.items())
        return Passage(CALL, part.name, "\n".join(strings(input)), text)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def strings(value: Any) -> Iterator[str]:
    """The strings in plain objects, without the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)
