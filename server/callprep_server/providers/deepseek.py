"""DeepSeek."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, Route, Rules
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"deepseek")
_TEXT_ONLY = re.compile(r"deepseek-(?:chat|reasoner)$")
_MEDIA = frozenset(["image", "audio", "video"])


def _rules(route: Route) -> Rules:
    thinks = route.thinking == "enabled" or (
        route.thinking != "disabled" and bool(re.search(r"reasoner|v[4-9]", route.model_id))
    )
    own_api = route.api == "openai-chat" and route.is_at("deepseek")
    return {
        "calls_need_reasoning": True,
        "keeps_all_reasoning": route.has_tools,
        "reasoning_filler": "" if thinks and own_api else None,
        "rejects_empty_call_list": True,
        "rejects_lone_surrogates": True,
        "rejects_developer_role": own_api,
        "unread_media": _MEDIA if own_api and _TEXT_ONLY.search(route.model_id) else frozenset(),
    }


_COSTS = replace(
    UNKNOWN_MODEL,
    vocabulary=Estimate("deepseek"),
    request=1,
    call=28,
    tool=10,
    markup=Markup("<\uff5cAssistant\uff5c><\uff5cend\u2581of\u2581sentence\uff5c>"),
)
# From V4 the model is told how hard to think, and writes its calls in a wordier markup.
_COSTS_FROM_4 = replace(_COSTS, request=82, tools=235)


def family(model_id: str) -> Family:
    costs = _COSTS_FROM_4 if re.search(r"v[4-9]|flash|deepseek$", model_id) else _COSTS
    return Family("deepseek", "openai-chat", costs, _rules)
