"""What a text holds that an agent may need again: its lines, and the names in them."""

import re
import string
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec

_NAME_BYTES = (string.ascii_letters + string.digits + "_./-").encode()
_ONLY_WORDS = bytes(byte if byte in _NAME_BYTES else 32 for byte in range(256))
_SHORTEST_NAME = 5
_LONGEST_NAME = 150
_NUMBER_OR_DATE = re.compile(rb"[\d.-]*[.-][\dT.-]*").fullmatch
_LETTERS = ord("A")  # Digits and punctuation have lower codes than this.
_LINE_NUMBER = string.digits + " \t\r:|→"


def line_keys(lines: Iterable[str]) -> list[str]:
    """Lines without their numbers and indentation, which differ from one listing to the next."""
    return list(map(str.rstrip, map(str.lstrip, lines, repeat(_LINE_NUMBER))))


def words_in(text: str) -> list[bytes]:
    """The runs of the characters that names are made of, in order."""
    plain = text.replace("\\n", " ").encode("ascii", "replace").translate(_ONLY_WORDS)
    return plain.replace(b". ", b"  ").rstrip(b".").split()


def names_in(text: str) -> list[bytes]:
    """The paths, symbols and ids: words that prose would not have. Each comes once."""
    return [
        word
        for word in dict.fromkeys(words_in(text))
        if _SHORTEST_NAME <= len(word) <= _LONGEST_NAME
        and not (
            word[1:].islower() if word.isalpha() else word[0] < _LETTERS and _NUMBER_OR_DATE(word)
        )
    ]


def unwrapped(text: str) -> str:
    """JSON as its values, each on lines of its own. Any other text as it is."""
    if looks_like_json(text):
        with suppress(ValueError, RecursionError):
            return "\n".join(_scalars(msgspec.json.decode(text)))
    return text


def looks_like_json(text: str) -> bool:
    """Whether the text starts as an object or an array does."""
    return text[:20].lstrip().startswith(("{", "["))


def _scalars(value: Any) -> list[str]:
    found, stack = [], [value]
    while stack:
        value = stack.pop()
        if type(value) is dict:
            stack += reversed(value.values())
        elif type(value) is list:
            stack += reversed(value)
        else:
            found.append(str(value))
    return found
