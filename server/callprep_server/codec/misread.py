"""A fault in a message, named by the path of its field and never by its content."""

import re
from collections.abc import Sequence
from typing import Any

_WHERE = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$(.*)`)?", re.DOTALL)


class Misread(Exception):
    """A fault in one message, at `path` within it."""

    def __init__(self, path: str, problem: str) -> None:
        self.path, self.problem = path, problem


def as_misread(error: Exception) -> Misread:
    """The fault, with the path that msgspec gives. Its wording names types, never values."""
    if isinstance(error, Misread):
        return error
    match = _WHERE.fullmatch(str(error))
    assert match
    return Misread(match[2] or "", match[1][:1].lower() + match[1][1:])


def pointer(slot: Sequence[str | int]) -> str:
    """A slot as the end of a field's path."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in slot)


def required(found: Any, slot: Sequence[str | int], name: str) -> str:
    """The id or name under `name` in the part at `slot`."""
    if type(found) is str and found:
        return found
    raise Misread(f"{pointer(slot)}.{name}", "is required, and must be a string that is not empty")
