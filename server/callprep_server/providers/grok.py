"""xAI's Grok."""

import re
from dataclasses import replace

from callprep_server.providers.apis import MB
from callprep_server.providers.family import Family, Route, Rules
from callprep_server.pruning.profile import Limits
from callprep_server.tokens.costs import UNKNOWN_MODEL

NAME = re.compile(r"grok")


def rejected_settings(model_id: str) -> list[str]:
    """The portable settings that a model rejects. The list is empty for another maker's model."""
    reasons = re.search(r"grok-?(4|3-mini|code)(?!.*non-reasoning)", model_id)
    has_no_effort = re.search(r"grok-?(4(?:$|-[a-z]|-0709|[-.]1\b|[-.]20)|code)", model_id)
    rejected = ["stopSequences", "presencePenalty", "frequencyPenalty"] if reasons else []
    return [*rejected, "reasoning"] if has_no_effort else rejected


def _rules(route: Route) -> Rules:
    return {
        "needs_object_arguments": True,
        "rejects_lone_surrogates": True,
        "limits": Limits(image_bytes=27 * MB),  # 20 MiB before it is encoded.
    }


_COSTS_FROM_4 = replace(UNKNOWN_MODEL, request=690)  # xAI adds a system prompt of its own.


def family(model_id: str) -> Family:
    costs = UNKNOWN_MODEL if re.search(r"grok-?[23]", model_id) else _COSTS_FROM_4
    return Family("grok", "openai-responses", costs, _rules)
