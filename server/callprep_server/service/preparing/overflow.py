"""Tell from a provider's error whether the request was too long, and how much of it would fit.

The error may quote the request, so nothing of it leaves this module but a number.
"""

import re
from dataclasses import dataclass
from functools import cache

from callprep_server.providers import too_long

_BYTES_READ = 65_536
_PAYLOAD_TOO_LARGE = 413
# An error with one of these statuses is never about length.
_OTHER_STATUSES = (401, 402, 403, 404, 408, 429)
_SHARE_WITHOUT_FIGURES = 0.7
_MARGIN = 0.9  # There is only one more try, and our counts are not the provider's.
_ESCAPES = {"\\u003e": ">", "\\u003c": "<", "\\u0027": "'", "\\u0060": "`"}


@dataclass(frozen=True, slots=True)
class Overflow:
    """What an error says of a request that was too long, in the provider's tokens.

    A figure that the error does not give is 0.
    """

    room: int = 0  # The tokens that the input may have.
    sent: int = 0  # The tokens that the input had.
    at_least: int = 0  # A lower bound on `sent`, where the error gives only that.
    may_pass: bool = False  # The same request may be taken later.

    def share(self, tokens: int, window: int = 0) -> float:
        """The share of the request to send now. Our count and window fill in missing figures."""
        if not (room := self.room or window):
            return _SHARE_WITHOUT_FIGURES
        if self.sent >= room:
            return _MARGIN * room / self.sent
        return min(_SHARE_WITHOUT_FIGURES, _MARGIN * room / max(tokens, self.at_least, 1))


def overflow_in(status: int, error: bytes) -> Overflow | None:
    """Read an error. None: there is none, or no cut would cure it."""
    if not (status or error):
        return None
    text = _plain(error)
    if status in _OTHER_STATUSES or _first(too_long.OTHER_FAULTS, text):
        return None
    if not (found := _first(too_long.WITH_FIGURES, text)):
        is_too_long = status == _PAYLOAD_TOO_LARGE or _first(too_long.WITHOUT_FIGURES, text)
        return Overflow(may_pass=bool(_first(too_long.MAY_PASS, text))) if is_too_long else None
    figures = {name: int(value) for name, value in found.groupdict().items()}
    output = figures.get("output", 0)
    if (room := figures["limit"] - output) <= 0:
        return None  # The output alone is too much.
    sent = figures["total"] - output if "total" in figures else figures.get("sent", 0)
    return Overflow(room, sent, figures.get("at_least", 0))


def _plain(error: bytes) -> str:
    text = error[:_BYTES_READ].decode(errors="replace").lower()
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    return re.sub(r"(?<=\d)(?:,(?=\d{3})|\.0\b)", "", text)


def _first(patterns: tuple[str, ...], text: str) -> re.Match[str] | None:
    return next(filter(None, (each.search(text) for each in _compiled(patterns))), None)


@cache
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    number = r"(?<!\\d)(?P<\1>\\d{1,12})"
    return [re.compile(re.sub(r"<(\w+)>", number, each)) for each in patterns]
