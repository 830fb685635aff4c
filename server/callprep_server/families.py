"""Tell a model's family from its id, however the route spells it.

A family's name keys its history rules (`pruning/profiles.py`) and its costs (`tokens/tariffs.py`).
"""

import re
from dataclasses import dataclass

_CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(?:(\d{1,2})(?:[-.](\d{1,2}))?(?!\d))?")


@dataclass(frozen=True, slots=True)
class Family:
    """Models that make the same demands and count alike."""

    name: str
    api: str  # The API that the AI SDK reaches them through.


_PATTERNS = (
    (re.compile(r"deepseek"), Family("deepseek", "openai-chat")),
    (re.compile(r"gemini-(?:1\b|2[-.]0|pro$|exp)"), Family("gemini-1", "gemini")),
    (re.compile(r"gemini-2\b"), Family("gemini-2.5", "gemini")),
    (re.compile(r"gemini"), Family("gemini-3", "gemini")),
    (re.compile(r"\bgpt-(?:3|4(?![o.\d]))"), Family("gpt-4", "openai-responses")),
    (re.compile(r"gpt-4|computer-use-preview"), Family("gpt-4o", "openai-responses")),
    (re.compile(r"(?:^|[/:.])o\d(?:-|$)|gpt-oss"), Family("o-series", "openai-responses")),
    (re.compile(r"\bgpt-\d"), Family("gpt-5", "openai-responses")),
)


def family_of(model_id: str) -> Family | None:
    """The family, or None if the id names none. An id with no version means the newest."""
    model_id = model_id.lower()
    if match := _CLAUDE.search(model_id):
        return Family(_claude(*match.groups()), "anthropic")
    return next((family for pattern, family in _PATTERNS if pattern.search(model_id)), None)


def _claude(line: str | None, major: str | None, minor: str | None) -> str:
    if line == "mythos":
        return "claude-4.7"
    version = (int(major), int(minor or 0)) if major else (99, 0)
    if version >= ((5, 1) if line == "fable" else (5, 5)):
        return "claude-5.5"
    if version >= (4, 7):
        return "claude-4.7"
    return "claude-4.6" if version == (4, 6) else "claude"
