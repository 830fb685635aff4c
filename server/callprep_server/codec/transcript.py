"""Get the text of a message's parts by recording what its format gives the meter.

So the text that a cut reads is always the text that was counted.
"""

from typing import Any

from callprep_server.codec.format import Format
from callprep_server.pruning.outline import RESULT, Part
from callprep_server.pruning.wording import PLACEHOLDER
from callprep_server.tokens.costs import UNKNOWN_MODEL
from callprep_server.tokens.meter import Meter
from callprep_server.tokens.tokenizer import Tokenizer

_NOTHING = [""]


class Transcript(Meter):
    """A meter that writes down what it is given, and counts nothing."""

    def __init__(self) -> None:
        super().__init__(UNKNOWN_MODEL, Tokenizer())
        self.pieces: dict[Part, list[str]] = {}

    def text(self, part: Part, text: str, *_: Any, **__: Any) -> None:
        self.pieces.setdefault(part, []).append(text)

    reasoning = text

    def media(self, part: Part, *_: Any, **__: Any) -> None:
        self.text(part, PLACEHOLDER)

    def texts_of(self, format: Format, text: Any) -> list[str]:
        """For each part of a known message: a result's whole output, or its own text."""
        texts = []
        for part in format.parts_again(text, self):
            pieces = self.pieces.get(part, _NOTHING)
            texts.append("\n".join(filter(None, pieces)) if part.kind == RESULT else pieces[0])
        self.pieces.clear()
        return texts
