"""What an image costs. A size that is not known costs the family's maximum."""

import re
from collections.abc import Callable
from math import ceil

Size = tuple[int, int] | None
Rule = Callable[[Size, str], int]  # The second argument is the request's detail or resolution.


def _within(width: float, height: float, longest: int) -> tuple[float, float]:
    scale = min(1.0, longest / max(width, height))
    return width * scale, height * scale


def _tiled(base: int, tile: int) -> Rule:
    def cost(size: Size, detail: str) -> int:
        if detail == "low":
            return base
        width, height = _within(*(size or (2048, 768)), 2048)
        scale = min(1.0, 768 / min(width, height))
        return base + tile * ceil(round(width * scale) / 512) * ceil(round(height * scale) / 512)

    return cost


def _patched(factor: float, most: int) -> Rule:
    def cost(size: Size, detail: str) -> int:
        limit = 10_000 if detail == "original" else most
        patches = ceil(size[0] / 32) * ceil(size[1] / 32) if size else limit
        return ceil(min(patches, limit) * factor)

    return cost


def _claude(size: Size, detail: str) -> int:
    width, height = _within(*(size or (1568, 1568)), 1568)
    return min(ceil(width * height / 750), 1640)


def _claude_4_7(size: Size, detail: str) -> int:
    width, height = _within(*(size or (2576, 2576)), 2576)
    return min(ceil(width / 28) * ceil(height / 28), 4784)


def _gemini_2(size: Size, detail: str) -> int:
    width, height = _within(*(size or (3072, 3072)), 3072)
    if max(width, height) <= 384:
        return 258
    tile = min(max(min(width, height) / 1.5, 256), 768)
    return 258 * (ceil(width / tile) * ceil(height / tile) + 1)


def _gemini_3(size: Size, detail: str) -> int:
    levels = {"low": 280, "medium": 560, "ultra_high": 2240}
    return levels.get(detail.lower().removeprefix("media_resolution_"), 1120)


TILED_4O = _tiled(85, 170)
CLAUDE: Rule = _claude
CLAUDE_4_7: Rule = _claude_4_7
GEMINI_2: Rule = _gemini_2
GEMINI_3: Rule = _gemini_3

_OPENAI = (
    (re.compile(r"4o-mini"), _tiled(2833, 5667)),
    (re.compile(r"o4-mini"), _patched(1.72, 1536)),
    (re.compile(r"-mini"), _patched(1.62, 1536)),
    (re.compile(r"-nano"), _patched(2.46, 1536)),
    (re.compile(r"gpt-[34]|computer-use"), TILED_4O),
    (re.compile(r"\bo[13]\b"), _tiled(75, 150)),
    (re.compile(r"gpt-5(?:\.1)?(?![.\d])"), _tiled(70, 140)),
)
_NEWER_OPENAI = _patched(1.2, 2500)


def openai_rule(model_id: str) -> Rule:
    """The rule of one OpenAI model."""
    return next((rule for pattern, rule in _OPENAI if pattern.search(model_id)), _NEWER_OPENAI)
