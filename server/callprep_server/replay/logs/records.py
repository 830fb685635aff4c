"""Read the records of a file one at a time, so that memory does not follow its size.

A file is JSON or JSON Lines. The lists in which exports wrap their records are read item by item.
"""

import codecs
import json
import re
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any

from callprep_server.codec.detection import is_message
from callprep_server.errors import Refusal

# The keys under which HAR, OTLP and the APIs of LiteLLM, Langfuse and LangSmith list records.
LIST_KEYS = ("entries", "data", "runs", "observations", "resourceSpans", "scopeSpans", "spans")
_ENVELOPE = re.compile(
    r'\{\s*"(?:log"\s*:\s*\{\s*"(?:version|creator|entries)"|(?:data|runs|resourceSpans)"\s*:\s*\[)'
)
_GAP = re.compile(r"[ \t\r\n\ufeff]*")  # Files that were joined keep their byte order marks.
# A log's record may have a type, as a message does, but it has one of these too.
_KEY_OF_A_LOG = re.compile("time|uuid|sessionid|messageid", re.IGNORECASE)
_CHUNK_BYTES = 1024 * 1024
_LOOKAHEAD = 256  # Characters: more than the start of an envelope, or than a torn number or escape.
_scan = json.JSONDecoder().raw_decode


class TornLine(Exception):
    """The last line of JSON Lines ends early, as when it is still being written."""


class Records:
    """The records of one file, each with its place."""

    def __init__(self, file: BufferedIOBase, name: str) -> None:
        self._file, self._name = file, name
        head = file.read(4)
        self._decode = codecs.getincrementaldecoder(json.detect_encoding(head))().decode
        self._head = head
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0  # The line at that index of the text.
        self._has_ended = False

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Raises `TornLine` after the last whole record, or `Refusal` for what is not JSON."""
        last_line = 0
        try:
            while start := self._peek():
                line = self._line_at(self._at)
                try:
                    yield from self._outermost(start)
                except json.JSONDecodeError as error:
                    is_last = self._has_ended and "\n" not in self._text[error.pos :].strip()
                    end = min(error.pos, len(self._text.rstrip()))
                    if is_last and 0 < last_line < line == self._line_at(end):
                        raise TornLine(f"{self._name}:{line}") from None
                    place = f"{self._name}:{self._line_at(error.pos)}"
                    problem = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise Refusal("MALFORMED", f"{place}: not JSON: {problem}") from None
                last_line = line
        except UnicodeDecodeError as error:
            problem = f"it is not {error.encoding} text; export it as JSON, in UTF-8"
            raise Refusal("MALFORMED", f"{self._name}: {problem}") from None
        except ValueError:
            raise Refusal("MALFORMED", f"{self._name}: it has a number too long to read") from None
        except RecursionError:
            problem = f"{self._name}: the JSON is nested too deeply"
            raise Refusal("LIMIT_EXCEEDED", problem) from None

    def _outermost(self, start: str) -> Iterator[tuple[str, Any]]:
        place = self._place()
        if _ENVELOPE.match(self._text, self._at):
            yield from self._envelope()
        elif start != "[":
            yield place, self._value()
        else:
            messages: list[Any] = []
            for number, _ in enumerate(self._items("]")):
                inner, value = self._place(), self._value()
                if messages or (not number and _opens_a_history(value)):
                    messages.append(value)
                else:
                    yield inner, value
            if messages:
                yield place, messages

    def _envelope(self) -> Iterator[tuple[str, Any]]:
        for _ in self._items("}"):
            key = self._value()
            self._expect(":")
            if key == "log" and self._peek() == "{":
                yield from self._envelope()
            elif key in LIST_KEYS and self._peek() == "[":
                for _ in self._items("]"):
                    if key.endswith("Spans"):
                        yield from self._envelope()
                    else:
                        yield self._place(), self._value()
            else:
                self._value()

    def _items(self, closing: str) -> Iterator[None]:
        """Stop before each item of the list or object that starts here."""
        self._expect("[" if closing == "]" else "{")
        if self._peek() != closing:
            yield
            while self._peek() != closing:
                self._expect(",")
                yield
        self._at += 1

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise json.JSONDecodeError(f"Expecting '{mark}'", self._text, self._at)
        self._at += 1

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._at = _scan(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                is_near_end = len(self._text) - error.pos < _LOOKAHEAD
                if self._has_ended or not (is_near_end or error.msg.startswith("Unterminated")):
                    raise
                self._read()

    def _peek(self) -> str:
        """Pass over white space, and return the next character if there is one."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self._at = gap.end() if gap else self._at
            if self._has_ended or len(self._text) - self._at > _LOOKAHEAD:
                return self._text[self._at : self._at + 1]
            self._read()

    def _read(self) -> None:
        """Drop what has been read, and at least double the rest."""
        self._line_at(self._at)
        rest = self._text[self._at :]
        data, self._head = self._head + self._file.read(max(_CHUNK_BYTES, len(rest))), b""
        self._text, self._at, self._counted = rest + self._decode(data), 0, 0
        self._has_ended = not data

    def _place(self) -> str:
        self._peek()
        return f"{self._name}:{self._line_at(self._at)}"

    def _line_at(self, index: int) -> int:
        self._line += self._text.count("\n", self._counted, index)
        self._counted = max(index, self._counted)
        return self._line


def _opens_a_history(value: Any) -> bool:
    """Whether a list that starts with this value is a history."""
    return is_message(value) and ("role" in value or not any(map(_KEY_OF_A_LOG.search, value)))
