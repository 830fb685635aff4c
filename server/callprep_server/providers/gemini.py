"""Google's Gemini."""

import re
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from callprep_server.providers.apis import MB
from callprep_server.providers.family import Family, Route, Rules
from callprep_server.pruning.profile import Limits
from callprep_server.tokens import schemas
from callprep_server.tokens.costs import TokenCosts
from callprep_server.tokens.images import Size, within
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"gemini")
# The first row that matches counts. A model with no levels thinks within a budget.
_LEVELS = (
    (r"gemini-([12]\b|pro$|3-pro-image)", ""),
    (r"gemini-3-pro", "low high"),
    (r"gemini-4-(hydrogen|neon)", "low medium high xhigh"),
    (r"gemini-([\d.]+-pro|3\.[7-9]-flash(?!-lite)|[4-9]|flash-latest)", "low medium high"),
    (r"gemini-3\.1-flash-image", "minimal high"),
    (r"gemini-nano-banana", "minimal medium high"),
    (r"gemini-", "minimal low medium high"),
)


class Gemini(NamedTuple):
    """The settings that a model takes."""

    levels: list[str]  # The thinking levels that it takes.
    budgets: tuple[int, int]  # The least and the most tokens of thinking, where it has no levels.
    thinks: bool
    takes_penalties: bool  # At Google's own API. Vertex always takes them.
    takes_schema_with_tools: bool

    @classmethod
    def of(cls, model_id: str) -> "Gemini":
        """Read an id in lower case."""
        levels = next((row for pattern, row in _LEVELS if re.search(pattern, model_id)), "")
        budgets = (0, 32_768 if "3-pro-image" in model_id else 24_576)
        return cls(
            levels.split(),
            (128, 32_768) if "2.5-pro" in model_id else budgets,
            thinks=not re.search(r"gemini-(1\b|2[-.]0(?!.*thinking)|pro$)", model_id),
            takes_penalties=not re.search(r"gemini-(2\.5|[3-9]|nano)", model_id),
            takes_schema_with_tools=not re.search(r"gemini-[12]\b", model_id),
        )


def _image(size: Size, detail: str) -> int:
    width, height = within(*(size or (3072, 3072)), 3072)
    if max(width, height) <= 384:
        return 258
    tile = min(max(min(width, height) / 1.5, 256), 768)
    return 258 * (ceil(width / tile) * ceil(height / tile) + 1)


def _image_from_3(size: Size, detail: str) -> int:
    levels = {"low": 280, "medium": 560, "ultra_high": 2240}
    return levels.get(detail.lower().removeprefix("media_resolution_"), 1120)


_COSTS = TokenCosts(
    Estimate("gemini"),
    request=0,
    part=1,
    call=13,
    result=8,
    bills_call_ids=True,
    tools=3,
    tool=3,
    schema=None,
    write_schema=schemas.as_json,
    inlines_refs=True,
    hosted_tool=100,
    image=_image,
    pdf_page=1290,
    input_room=lambda limit, answer: limit,  # The answer has a limit of its own.
)
_PLACES: dict[str, dict[str, int]] = {
    "ai-sdk": {"result": 22},  # It wraps each output in an object that names the tool.
}
# Vertex cuts a page into five tiles, where Google's own API makes it one.
_PLACES_UP_TO_2_5 = {**_PLACES, "google": {"pdf_page": 258}}


def _rules(route: Route) -> Rules:
    return {
        "calls_follow_user": True,
        "needs_object_arguments": True,
        "rejects_lone_surrogates": True,
        "limits": Limits(request_bytes=100 * MB, images=3600),
    }


def _rules_from_3(route: Route) -> Rules:
    # OpenRouter signs foreign calls itself.
    signs_itself = route.host == "openrouter"
    return {**_rules(route), "signs_steps": True, "needs_signatures": not signs_itself}


def family(model_id: str) -> Family:
    if re.search(r"gemini-(?:1\b|2[-.]0|pro$|exp)", model_id):
        costs = replace(_COSTS, call=2, result=2, tools=0, tool=1, write_schema=schemas.as_words)
        return Family("gemini-1", "gemini", costs, _rules, _PLACES_UP_TO_2_5)
    if re.search(r"gemini-2\b", model_id):
        return Family("gemini-2.5", "gemini", _COSTS, _rules, _PLACES_UP_TO_2_5)
    costs = replace(_COSTS, tool=4, image=_image_from_3, pdf_page=1100)
    return Family("gemini-3", "gemini", costs, _rules_from_3, _PLACES)
