"""Google's Gemma."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, Route, Rules, template_rules
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"gemma")

_UP_TO_3: Rules = {
    "system_messages": "one",
    "starts_with_user": True,
    "alternates_roles": True,
    "replies_to_results": True,
    "rejects_developer_role": True,
}


def _rules(route: Route) -> Rules:
    # Gateways pass these models on to servers that use the template.
    if route.api == "gemini" or re.search(r"gemma-?[4-9](?![\db])", route.model_id):
        return template_rules(route)
    return _UP_TO_3 | template_rules(route)


_COSTS = replace(
    UNKNOWN_MODEL,
    vocabulary=Estimate("gemini"),
    request=4,
    part=5,
    markup=Markup("<start_of_turn>model\n<end_of_turn>\n"),
)


def family(model_id: str) -> Family:
    return Family("gemma", "openai-chat", _COSTS, _rules)
