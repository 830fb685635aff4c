"""Give the engine the text and the counts that it asks for."""

import re
from collections.abc import Sequence, Set
from typing import Any

from callprep_server.codec.format import Format
from callprep_server.codec.transcript import Transcript
from callprep_server.pruning.outline import RESULT, TEXT, Kind, Message, Part
from callprep_server.tokens.meter import Meter

_STOCK_TEXT = 200  # Characters. Counts of texts up to this length are cached, since they recur.


class HistoryContent:
    """The engine's `Content` for the messages `texts`.

    The meter must already have counted the rest of their request.
    """

    def __init__(self, meter: Meter | None, format: Format, texts: Sequence[Any]) -> None:
        self.counts = meter is not None
        self.base_tokens = self.empty_message_tokens = 0
        self.tool_names: Set[str] = meter.tool_names if meter else frozenset()
        if meter:
            meter.flush()
            self.base_tokens = meter.costs.request + meter.system.tokens + meter.definitions.tokens
            self.empty_message_tokens = meter.costs.part
        self.messages: Sequence[Message] = ()  # Their outlines, once there is an engine.
        self._meter = meter
        self._format = format
        self._texts = texts
        self._transcript: Transcript | None = None
        self._opened: dict[int, list[str]] = {}
        self._matches: dict[tuple[int, re.Pattern[bytes]], bool] = {}
        self._counts: dict[tuple[Kind, str], int] = {}
        self._frames: dict[Part, int] = {}

    def matches(self, index: int, pattern: re.Pattern[bytes]) -> bool:
        if (found := self._matches.get((index, pattern))) is None:
            found = self._matches[index, pattern] = pattern.search(self._texts[index]) is not None
        return found

    def text_of(self, part: Part) -> str:
        if (at := part.at) not in self._opened:
            self._transcript = self._transcript or Transcript()
            self._opened[at] = self._transcript.texts_of(self._format, self._texts[at])
        # A message with nothing but unknown fields has been given a part to count them with.
        return self._opened[at][part.position] if self._opened[at] else ""

    def tokens_with(self, part: Part, text: str) -> int:
        if part.kind == RESULT:
            return self.count(RESULT, text) + part.extra_tokens
        # A text block replaces the part. Its message's unknown fields stay, but its own go.
        if part.kind != TEXT:
            extras = self.messages[part.at].extras
            return self.count(TEXT, text) + (extras[0] if extras and extras[1] is part else 0)
        if part not in self._frames:  # Its unknown fields, and its speaker's name, stay.
            self._frames[part] = part.tokens - self.count(TEXT, self.text_of(part))
        return self._frames[part] + self.count(TEXT, text)

    def count(self, kind: Kind, text: str) -> int:
        if not self._meter:
            return 0
        if len(text) > _STOCK_TEXT:
            return self._meter.price(kind, text)
        if (tokens := self._counts.get((kind, text))) is None:
            tokens = self._counts[kind, text] = self._meter.price(kind, text)
        return tokens

    def forget(self) -> None:
        """Clear the caches, once a run of the engine is over."""
        self._transcript = None
        self._opened.clear()
        self._matches.clear()
        self._counts.clear()
        self._frames.clear()
