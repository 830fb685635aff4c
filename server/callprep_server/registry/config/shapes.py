"""The kinds of single value in a config. Each reads a value and describes itself as JSON Schema.

Reading never stops at a fault: it notes the problem, gives None for that value and goes on.
A problem names keys, but never repeats a value, which might be a secret.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callprep_server.registry.config import credentials
from callprep_server.registry.quoting import Where

MAX_DEPTH = 64
MAX_SUGGESTIONS = 50

Problems = list[tuple[Where, str]]
Schema = dict[str, Any]

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "false": False}
_SWITCHES = _BOOLEANS | {"yes": True, "on": True, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,299}|[1-9][0-9]{0,2}(_[0-9]{3}){1,6})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Plain(str):
    """An unquoted YAML value. It is text where text is wanted, so `4.10` and `no` stay as typed."""

    __slots__ = ()


def fold(key: str) -> str:
    """What every spelling of a key has in common: `baseUrl`, `baseURL`, `base_url`."""
    return key.lower().replace("_", "").replace("-", "")


def snake_case(key: str) -> str:
    """A camelCase key in snake_case."""
    return re.sub(r"(?=[A-Z])", "_", key).lower()


def is_null(value: object) -> bool:
    """Whether a value is `null`, or left blank."""
    return value is None or (isinstance(value, Plain) and value in _NULLS)


def is_blank(value: object) -> bool:
    """Whether nothing was typed after a key."""
    return isinstance(value, Plain) and not value


def meaning_of(value: Any) -> Any:
    """What an unquoted value means where any type would do, as in YAML 1.2."""
    if not isinstance(value, Plain):
        return value
    if value in _NULLS:
        return None
    if _INTEGER.fullmatch(value):
        return int(value)
    if _FLOAT.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return _BOOLEANS.get(value.lower(), str(value))


def _unquoted(value: object) -> str:
    return ", without quotes" if type(value) is str else ""


class Wrong(Exception):
    """A value that does not have its shape. The argument says what it must be."""


class Shape:
    """One kind of value."""

    def read(self, value: Any, path: Where, problems: Problems) -> Any:
        """The value in its one canonical form, or None with a new entry in `problems`."""
        try:
            return self.convert(value, path, problems)
        except Wrong as wrong:
            problems.append((path, str(wrong)))
            return None

    def convert(self, value: Any, path: Where, problems: Problems) -> Any:
        """Like `read`, but raise `Wrong` for a fault in the value itself."""
        raise NotImplementedError

    def schema(self, definitions: Schema) -> Schema:
        """The JSON Schema of the shape. Records go into `definitions`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Text(Shape):
    """A string that holds no credential, and passes `check`."""

    check: Callable[[str], None] | None = None

    def convert(self, value: Any, path: Where, problems: Problems) -> str:
        if not isinstance(value, str) or is_null(value):
            raise Wrong("must be text")
        if credentials.in_text(value):
            raise Wrong(credentials.REFUSED)
        if self.check:
            self.check(value)
        return str(value)

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "string"}


class Flag(Shape):
    """True or false."""

    def convert(self, value: Any, path: Where, problems: Problems) -> bool:
        flag = _SWITCHES.get(value.lower()) if isinstance(value, Plain) else value
        if not isinstance(flag, bool):
            raise Wrong(f"must be true or false{_unquoted(value)}")
        return flag

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Number(Shape):
    """A finite number, within bounds if it has any."""

    bounds: tuple[float, float] | None = None
    whole: bool = False

    def convert(self, value: Any, path: Where, problems: Problems) -> float:
        number = meaning_of(value)
        least, most = self.bounds or (-1e308, 1e308)
        fits = type(number) in (int, float) and least <= number <= most
        if not fits or (self.whole and number % 1):
            within = f" from {least:,} to {most:,}" if self.bounds else ""
            raise Wrong(f"must be a {'whole ' * self.whole}number{within}{_unquoted(value)}")
        result: float = int(number) if self.whole else number
        return result

    def schema(self, definitions: Schema) -> Schema:
        bounds = dict(zip(("minimum", "maximum"), self.bounds or (), strict=False))
        return {"type": "integer" if self.whole else "number", **bounds}


@dataclass(frozen=True)
class Choice(Shape):
    """One of some words."""

    words: tuple[str, ...]

    def convert(self, value: Any, path: Where, problems: Problems) -> str:
        wanted = fold(value) if isinstance(value, str) else None
        for word in self.words:
            if fold(word) == wanted:
                return word
        raise Wrong(f"must be one of {', '.join(self.words)}")

    def schema(self, definitions: Schema) -> Schema:
        return {"enum": list(self.words)}
