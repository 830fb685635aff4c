"""The one place that runs a tokenizer, with a bounded memory of the counts of longer texts."""

import sys
from collections.abc import Sequence

from callprep_server.tokens import deadline, readers
from callprep_server.tokens.vocabularies import Encoding, Vocabulary

_WORTH_REMEMBERING = 512  # Characters.


class Tokenizer:
    """Counts text. What it remembers saves time and never changes a count."""

    def __init__(self, memory_bytes: int = 0) -> None:
        # Counts are kept in two generations. When the newer is full it replaces the older, and a
        # count that is used again moves to the newer.
        self._generation_bytes = memory_bytes // 2
        self._newer: dict[tuple[Vocabulary, str], int] = {}
        self._older: dict[tuple[Vocabulary, str], int] = {}
        self._held = 0

    def warm_up(self) -> None:
        """Load the base encoding and the common file readers, so that no call waits for them."""
        readers.load()
        self.count(["warm"], Encoding())

    def count(self, texts: Sequence[str], vocabulary: Vocabulary) -> list[int]:
        """The tokens of each text."""
        deadline.check()
        longest = self._generation_bytes // 16
        unknown, known, new = list(texts), [], []
        for index, text in enumerate(texts):
            if _WORTH_REMEMBERING <= len(text) <= longest:
                key = (vocabulary, text)
                if (tokens := self._newer.get(key)) is None:
                    new.append((index, key))
                    tokens = self._older.get(key)
                if tokens is not None:
                    known.append((index, tokens))
                    unknown[index] = ""
        counts = vocabulary.count(unknown)
        for index, tokens in known:
            counts[index] = tokens
        for index, key in new:
            self._held += sys.getsizeof(key[1]) + 150
            if self._held > self._generation_bytes:
                self._older, self._newer, self._held = self._newer, {}, 0
            self._newer[key] = counts[index]
        return counts
