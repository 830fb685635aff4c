"""Amazon's Nova."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, Route, Rules
from callprep_server.tokens.costs import UNKNOWN_MODEL

NAME = re.compile(r"\bnova(?:-(?:\d+-)?(?:micro|lite|pro|premier|omni)|-\d+$|$)")
_FIRST_GENERATION = re.compile(r"nova-(?:1\b|micro|lite|pro|premier)")

_COSTS = replace(UNKNOWN_MODEL, request=50, tools=820, hosted_tool=200, pdf_page=2700)
_COSTS_OF_1 = replace(_COSTS, request=0, part=1, tools=360, image=lambda size, detail: 2600)


def reasons(model_id: str) -> bool:
    """Whether it takes an effort of reasoning."""
    return "nova-2" in model_id


def _rules(route: Route) -> Rules:
    return {"takes_reasoning": "none"} if _FIRST_GENERATION.search(route.model_id) else {}


def family(model_id: str) -> Family:
    costs = _COSTS_OF_1 if _FIRST_GENERATION.search(model_id) else _COSTS
    return Family("nova", "bedrock-converse", costs, _rules)
