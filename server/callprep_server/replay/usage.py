"""The input tokens of one call, as estimated or as a provider reported them, and their price."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_HOUR_FACTOR = 2  # Anthropic's price for writing an entry of an hour, in input prices.
_HALF_DAY_FACTOR = 2.5  # OpenAI's for one of 12 hours.


class Usage(NamedTuple):
    """One call's input tokens.

    Those that are neither read from the cache nor written to it cost the plain price.
    """

    tokens: int
    read: int = 0
    written: int = 0
    written_1h: int = 0  # A part of `written`.
    written_12h: int = 0  # Also a part of `written`.
    tells_cache: bool = True  # False: a log gave the total alone.

    def divided(self, divisor: float) -> "Usage":
        """The same call, counted with that many times fewer tokens."""
        read = round(self.read / divisor)
        # Running totals are rounded, not the counts, so that the counts still add up.
        written, hour, half_day = (round((self.read + each) / divisor) - read for each in self[2:5])
        return Usage(round(self.tokens / divisor), read, written, hour, half_day)

    def dollars(self, prices: Mapping[str, Any]) -> float:
        """The cost under a model's prices, which have at least `input`."""
        plain: float = prices["input"]
        read = plain if prices.get("cacheRead") is None else prices["cacheRead"]
        write = max(prices.get("cacheWrite") or 0, plain)
        briefly = self.written - self.written_1h - self.written_12h
        lasting = self.written_1h * _HOUR_FACTOR + self.written_12h * _HALF_DAY_FACTOR
        rest = self.tokens - self.read - self.written
        return (self.read * read + briefly * write + (lasting + rest) * plain) / 1e6
