"""Put users' text into messages: short, free of credentials and safe on a terminal."""

from collections.abc import Iterable
from difflib import get_close_matches

from callprep_server.registry.config.credentials import mask, redact
from callprep_server.terminal import printable

Where = tuple[str | int, ...]
"""Where a value stands, as keys and indexes from the top."""

_LONGEST_NAME = 100
_LONGEST_TEXT = 4096


def clip(text: str, size: int = 120) -> str:
    """`text` without credentials, cut to about `size` bytes of UTF-8."""
    encoded = redact(text[:_LONGEST_TEXT]).encode(errors="replace")
    return encoded[:size].decode(errors="ignore") + ("..." if len(encoded) > size else "")


def _shown(name: str) -> str:
    return clip(printable(mask(redact(name[:_LONGEST_TEXT]))))


def quoted(text: str) -> str:
    """A name, fit for a message."""
    return f'"{_shown(text)}"'


def dotted(path: Where) -> str:
    """A path as it is written in messages, such as `settings.tools[0].name`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{_shown(step)}" for step in path)
    return clip("".join(steps).removeprefix("."), 300)


def closest(name: str, known: Iterable[str]) -> list[str]:
    """Up to three known names that `name` may be a slip for, best first."""
    by_lower = {each.lower(): each for each in known if len(each) <= _LONGEST_NAME}
    near = get_close_matches(name[:_LONGEST_NAME].lower(), by_lower, cutoff=0.7)
    return [by_lower[each] for each in near]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    return offer(closest(name, known)[:1])


def offer(names: Iterable[str]) -> str:
    """A sentence that offers `names`, or nothing."""
    listed = " or ".join(map(quoted, names))
    return f" Did you mean {listed}?" if listed else ""


def cycle(names: list[str]) -> str:
    """Names that lead to each other in turn, and back to the first."""
    shown = [*map(quoted, names[:8]), *([f"{len(names) - 8:,} more"] if len(names) > 8 else [])]
    return " -> ".join([*shown, shown[0]])
