"""Z.ai's GLM."""

import re
from dataclasses import replace

from callprep_server.providers.family import Family, template_rules
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup

NAME = re.compile(r"glm")


_COSTS = replace(
    UNKNOWN_MODEL, request=4, tools=120, markup=Markup("<|assistant|>\n<think></think>\n")
)


def family(model_id: str) -> Family:
    costs = _COSTS if re.search(r"glm-?4", model_id) else replace(_COSTS, request=9)
    return Family("glm", "openai-chat", costs, template_rules)
