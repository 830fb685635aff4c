"""Price a call as providers do: a prefix that an earlier call left in the cache costs less.

Most providers cache every prefix by themselves. Anthropic and Bedrock write a prefix only at a
marker, and look for one only a little way back from each marker. An entry lapses when it has not
been used for its lifetime.
"""

from bisect import bisect_left
from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from callprep_server.codec import jsontext
from callprep_server.codec.jsontext import dig
from callprep_server.pruning.outline import MARKER_KEYS
from callprep_server.replay.usage import Usage

_MOST_MARKERS = 4
_LOOKBACK_POSITIONS = 20  # The marker's own is the first.
_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}
_UNSAID = "unsaid"  # Stands for the lifetime of a marker that gives none.
# A run of blocks of one of these types is one position in the lookback.
_RUN_TYPES = ("tool_use", "tool_result", "toolUse", "toolResult", "tool-call", "tool-result")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class CacheView(NamedTuple):
    """A message, or what stands before the messages, as a cache sees it."""

    identity: bytes  # The same wherever its markers are, and however its JSON is laid out.
    positions: int
    marker: str  # How long its last marker lasts, such as `5m`. Empty: it has none.
    is_result: bool = False  # A chat tool message. A run of them counts as one position.


def content_of(text: bytes) -> CacheView:
    """How a cache sees one JSON value."""
    markers: list[str] = []
    value = jsontext.value(text)
    if b"cache" in text:
        value = _without_markers(value, markers)
    blocks = dig(value, "content")
    if isinstance(blocks, str):  # A text becomes a block when it is given a marker.
        blocks = value["content"] = [{"type": "text", "text": blocks}]
    for block in jsontext.objects(blocks):
        if block.get("type") == "input_text":
            block["type"] = "text"
    types = [block.get("type") or next(iter(block), "") for block in jsontext.objects(blocks)]
    repeats = sum(a == b and a in _RUN_TYPES for a, b in pairwise(types))
    positions = max(len(types) - repeats + bool(dig(value, "tool_calls")), 1)
    identity = blake2b(_encode_sorted(value), digest_size=8).digest()
    return CacheView(identity, positions, "".join(markers[-1:]), dig(value, "role") == "tool")


def _without_markers(value: Any, markers: list[str]) -> Any:
    """The value less its markers and whatever held nothing else. They go into `markers`."""
    if isinstance(value, list):
        pairs = ((item, _without_markers(item, markers)) for item in value)
        return [left for item, left in pairs if left != {} or item == {}]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key not in MARKER_KEYS:
            if (left := _without_markers(item, markers)) != {} or item == {}:
                kept[key] = left
        elif isinstance(item, dict):
            markers.append(str(item.get("ttl") or _UNSAID))
    return kept


class CacheRules(NamedTuple):
    """How one call uses the cache."""

    least: int  # Tokens. A shorter prefix is never cached.
    lifetime: str  # The lifetime of an entry whose marker gives none.
    needs_markers: bool = False
    looks_far_back: bool = False
    marks_opening: bool = False  # The opening counts as marked, whatever the request has.
    marks_end: bool = False


class _Prefix(NamedTuple):
    message: int  # The index of its last message in the unpruned history. The opening has -1.
    tokens: int  # The tokens of its messages.
    positions: int
    last: CacheView


class Prompt:
    """Every prefix of the request that is being sent. An update costs only what it replaces."""

    def __init__(self, opening: CacheView) -> None:
        """`opening` is all before the messages: the model, the tools and the system text."""
        self.prefixes = [_Prefix(-1, 0, 0, opening)]
        self.digests = [hash(opening.identity)]
        self.marked = [0] if opening.marker else []  # Places in `prefixes`, ascending.

    def place_of(self, message: int) -> int:
        """The number of prefixes that end before this message."""
        return bisect_left(self.prefixes, (message,))

    def truncate(self, message: int) -> None:
        """Forget the messages from this index on."""
        place = self.place_of(message)
        del self.prefixes[place:], self.digests[place:]
        del self.marked[bisect_left(self.marked, place) :]

    def append(self, message: int, content: CacheView, tokens: int) -> None:
        """Add a message that is sent for the one at this index of the history."""
        _, before, positions, last = self.prefixes[-1]
        if content.marker:
            self.marked.append(len(self.prefixes))
        positions += 0 if content.is_result and last.is_result else content.positions
        self.prefixes.append(_Prefix(message, before + tokens, positions, content))
        self.digests.append(hash((self.digests[-1], content.identity)))

    def tokens_to(self, place: int, total: int) -> int:
        """The tokens of a prefix, with those of the opening."""
        return max(total - self.prefixes[-1].tokens + self.prefixes[place].tokens, 0)


class PromptCache:
    """The prefixes that a provider holds. Where a log has no times, `now` is always 0."""

    def __init__(self) -> None:
        self._until: dict[int, float] = {}

    def inherit(self, prompt: Prompt, rules: CacheRules, messages: int, when: float) -> None:
        """Hold what another conversation, with the same first messages, had left at that time."""
        end = prompt.place_of(messages)
        lifetimes = _markers(prompt, rules)
        if not rules.needs_markers:
            lifetimes = dict.fromkeys(range(end), rules.lifetime)
        elif rules.marks_opening:  # The system text may be a message.
            lifetimes.setdefault(end - 1, rules.lifetime)
        for place, lifetime in lifetimes.items():
            if place < end:
                self._hold([prompt.digests[place]], when, lifetime)

    def send(self, prompt: Prompt, tokens: int, rules: CacheRules, now: float) -> Usage:
        """Make a call of this many tokens."""
        markers = _markers(prompt, rules)
        markers = {at: markers[at] for at in markers if prompt.tokens_to(at, tokens) >= rules.least}
        if not markers:
            return Usage(tokens)
        if rules.needs_markers:
            hit = max(self._look_back(prompt, place, rules, now) for place in markers)
        else:
            hit = bisect_left(prompt.digests, True, key=lambda d: not self._holds(d, now)) - 1
        read = prompt.tokens_to(hit, tokens) if hit >= 0 else 0
        read = done = read if read >= rules.least else 0
        written = dict.fromkeys(("1h", "12h"), 0)
        for place, lifetime in reversed(markers.items()):  # Longer lifetimes come first, and win.
            self._hold(
                prompt.digests[place if rules.needs_markers else 0 : place + 1], now, lifetime
            )
        for place, lifetime in markers.items():
            end = max(prompt.tokens_to(place, tokens), done)
            written[lifetime], done = written.get(lifetime, 0) + end - done, end
        return Usage(tokens, read, done - read, written["1h"], written["12h"])

    def _holds(self, digest: int, now: float) -> bool:
        return self._until.get(digest, -1) >= now

    def _hold(self, digests: Iterable[int], now: float, lifetime: str) -> None:
        self._until.update(dict.fromkeys(digests, now + _SECONDS.get(lifetime, _SECONDS["5m"])))

    def _look_back(self, prompt: Prompt, marked: int, rules: CacheRules, now: float) -> int:
        """The place of the longest prefix that is found from a marker, or -1."""
        for place in range(marked, -1, -1):
            distance = prompt.prefixes[marked].positions - prompt.prefixes[place].positions
            if distance >= _LOOKBACK_POSITIONS and not rules.looks_far_back:
                break
            if self._holds(prompt.digests[place], now):
                return place
        return -1


def _markers(prompt: Prompt, rules: CacheRules) -> dict[int, str]:
    """The lifetime of each place at which a call writes, in ascending order."""
    places = set(prompt.marked[-_MOST_MARKERS:])
    if rules.marks_opening:
        places.add(0)
    if rules.marks_end or not rules.needs_markers:
        places.add(len(prompt.prefixes) - 1)
    said = {place: prompt.prefixes[place].last.marker for place in sorted(places)}
    return {place: said[place] if said[place] in _SECONDS else rules.lifetime for place in said}
