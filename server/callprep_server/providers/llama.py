"""Meta's Llama."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, Route, Rules, template_rules
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"(?<!o)llama")


def _rules(route: Route) -> Rules:
    if route.api == "bedrock-converse":  # It takes no text beside results.
        return {"replies_to_results": True}
    return template_rules(route)


_MARKUP = Markup(
    "<|start_header_id|>assistant<|end_header_id|>\n\n<|eot_id|>",
    quotes_results=True,
    indents_tools=True,
)
_COSTS = replace(
    UNKNOWN_MODEL,
    vocabulary=Estimate("llama-4"),
    request=6,
    tools=670,
    markup=replace(_MARKUP, turn="<|header_start|>assistant<|header_end|>\n\n<|eot|>"),
)
# The templates of 3.1 to 3.3 open with two dates.
_COSTS_OF_3 = replace(
    UNKNOWN_MODEL, vocabulary=Estimate("llama-3"), request=31, part=5, markup=_MARKUP
)
_COSTS_UP_TO_2 = replace(UNKNOWN_MODEL, vocabulary=Estimate("mistral-1"), part=6)


def family(model_id: str) -> Family:
    costs = _COSTS_OF_3 if re.search(r"llama[-_]?v?3", model_id) else _COSTS
    if re.search(r"llama[-_]?v?2|codellama|tinyllama", model_id):
        costs = _COSTS_UP_TO_2
    return Family("llama", "openai-chat", costs, _rules)
