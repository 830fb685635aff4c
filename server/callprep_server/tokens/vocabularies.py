"""Ways to count text. Each gives a text the same count whatever is counted beside it.

OpenAI's encodings are run as they are. Any other family's tokenizer is estimated: a text costs a
share of its `o200k_base` tokens, plus a weight for each of its characters. The weights carry what
one ratio cannot: the script, the language, capitals, digits and punctuation.

`weights.csv` has a column for each tokenizer, in hundredths of a token. Its first row is the share.
Each other row holds from its code point to the next row's. `benchmarks/fit_weights.py` writes it.
"""

import csv
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Protocol
from zlib import adler32

import toktok

BASE = "o200k_base"
HEADROOM = 1.05  # An estimate aims this far over the true count, so that what it fits does fit.
WEIGHTS = files(__package__) / "weights.csv"

_ASCII = bytes(range(128))
_OFFSET = 64  # Added to the weight of an ASCII character, to make a byte of it.
_SAMPLE = 160  # Characters.
_WIDEST_STRIDE = 17
_LONG_TEXT = 200_000  # Characters.


class Vocabulary(Protocol):
    """A tokenizer, or an estimate of one. Equal vocabularies give equal counts."""

    def count(self, texts: Sequence[str]) -> list[int]:
        """The tokens of each text."""


@dataclass(frozen=True, slots=True)
class Encoding:
    """One of OpenAI's, times a ratio. `<|endoftext|>` and its like count as the text they are."""

    name: str = BASE
    ratio: float = 1.0

    def count(self, texts: Sequence[str]) -> list[int]:
        counts = _tokens(texts, self.name)
        return counts if self.ratio == 1 else [round(tokens * self.ratio) for tokens in counts]


@dataclass(frozen=True, slots=True)
class Estimate:
    """The tokenizer that a column of `weights.csv` stands for."""

    column: str

    def count(self, texts: Sequence[str]) -> list[int]:
        share, of_ascii, of_others = _weights(self.column)
        counts = _tokens(texts, BASE)
        for index, text in enumerate(texts):
            least, data = counts[index], text.encode()
            hundredths = share * least - _OFFSET * len(data) + 50
            weights = data.translate(of_ascii)
            # The low half of an Adler-32 is the sum of up to 256 bytes, and far quicker than `sum`.
            if len(data) <= 256:
                hundredths += adler32(weights, 0) & 0xFFFF
            else:
                for start in range(0, len(data), 256):
                    hundredths += adler32(weights[start : start + 256], 0) & 0xFFFF
            if len(data) != len(text):
                hundredths += _weigh(data.translate(None, _ASCII).decode(), of_others)
                least //= 4
            # Some weights are negative. No family needs fewer tokens for ASCII than the base does.
            if hundredths > 100 * least:
                least = hundredths // 100
            counts[index] = least
        return counts


def _tokens(texts: Sequence[str], encoding: str) -> list[int]:
    """Count each text, with `batch_count` only for long ones.

    That lets other threads run, but each call of it costs as much as 5 kB of text.
    """
    count = toktok._encoding(encoding).count
    return [
        count(text) if len(text) < _LONG_TEXT else toktok.batch_count([text], encoding, 1)[0]
        for text in texts
    ]


def _weigh(others: str, table: bytes) -> int:
    """The weight of characters beyond ASCII, in hundredths. Of many, a sample stands for all."""
    sample = others
    if len(others) > 2 * _SAMPLE:
        # Two strides with no common factor cannot both fall in step with a text that repeats.
        stride = min(2 * len(others) // _SAMPLE, _WIDEST_STRIDE)
        sample = others[::stride] + others[stride // 2 :: stride + 1]
    fiftieths = sum(sample.translate(table).encode("latin-1")) - 2 * _OFFSET * len(sample)
    return 2 * fiftieths * len(others) // len(sample)


@cache
def _weights(column: str) -> tuple[int, bytes, bytes]:
    """The share of base tokens, and tables to translate ASCII and all else into weights.

    The table for all else needs a wider range, so it is in fiftieths and has twice the offset.
    """
    share, *rows = csv.DictReader(WEIGHTS.read_text().splitlines())
    ends = [*(int(row["from"], 16) for row in rows[1:]), sys.maxunicode + 1]
    of_ascii, of_others = bytearray(), bytearray()
    for row, end in zip(rows, ends, strict=True):
        weight, length = int(row[column]), end - len(of_others)
        if end <= 128:
            of_ascii += bytes([_OFFSET + weight]) * length
        of_others += bytes([min(max(2 * _OFFSET + round(weight / 2), 0), 255)]) * length
    return int(share[column]), bytes(of_ascii).ljust(256, bytes([_OFFSET])), bytes(of_others)
