"""Find the wrappers in a text: pairs of tags, code fences, and BEGIN and END lines.

A model may be told to distrust what stands in one, so an extract keeps both ends or neither.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_TAG = re.compile(r"<(/|END_)?([A-Za-z][\w:.-]*)(?:\s[^<>\n]{0,300})?>")
_FENCE = re.compile(r"\n(?:```|[^\w\s]{2,} ?(?:(END|End)|BEGIN|Begin|START)\b)")


def wrappers(text: str) -> list[tuple[Span, Span]]:
    """The two ends of each wrapper. An inner one comes before the one around it."""
    found = [*_tags(text)] if "</" in text or "<END_" in text else []
    found += _fences(text)
    return sorted(found, key=lambda ends: ends[1][1] - ends[0][0])


def _tags(text: str) -> Iterator[tuple[Span, Span]]:
    opened: dict[str, list[Span]] = {}
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opened.setdefault(tag[2], []).append(tag.span())
        elif waiting := opened.get(tag[2]):
            yield waiting.pop(), tag.span()


def _fences(text: str) -> Iterator[tuple[Span, Span]]:
    opened: dict[bool, Span] = {}
    for fence in _FENCE.finditer("\n" + text):
        is_code, span = fence[0] == "\n```", (fence.start(), fence.end() - 1)
        if is_code in opened and (is_code or fence[1]):
            yield opened.pop(is_code), span
        elif not fence[1]:
            opened[is_code] = span
