"""Alibaba's Qwen."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, Route, Rules, template_rules
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup
from callprep_server.tokens.images import patched
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"qwen|qwq")
# Up to Qwen 3, a template takes system messages anywhere. `qwen3-5b` is a size, not a version.
_UP_TO_3 = re.compile(r"qwq|qwen-?(?:[12]|3(?![._][5-9]|-[5-9](?![\db])))")


def _rules(route: Route) -> Rules:
    if route.runs_template and not _UP_TO_3.search(route.model_id):
        return {"system_messages": "one", "rejects_developer_role": True, **template_rules(route)}
    return template_rules(route)


_COSTS = replace(
    UNKNOWN_MODEL,
    vocabulary=Estimate("qwen-3.5"),
    request=7,
    part=5,
    tools=230,
    tool=12,
    image=patched(1, 16_384, side=28),
    markup=Markup("<|im_start|>assistant\n<think>\n\n</think>\n\n<|im_end|>\n"),
)
_COSTS_UP_TO_3 = replace(_COSTS, vocabulary=Estimate("qwen-2"), markup=Markup())


def family(model_id: str) -> Family:
    costs = _COSTS_UP_TO_3 if _UP_TO_3.search(model_id) else _COSTS
    if re.search(r"qwen-?[12]", model_id):
        costs = replace(costs, request=24)  # Its template has a default system prompt.
    return Family("qwen", "openai-chat", costs, _rules)
