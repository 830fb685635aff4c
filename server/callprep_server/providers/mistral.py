"""Mistral's models, at Mistral and elsewhere."""

import re
from dataclasses import replace

from callprep_server.providers.apis import MB
from callprep_server.providers.family import Family, Route, Rules
from callprep_server.pruning.profile import CallIds, Limits, Names
from callprep_server.tokens.costs import UNKNOWN_MODEL, Markup
from callprep_server.tokens.images import patched
from callprep_server.tokens.vocabularies import Estimate

NAME = re.compile(r"mi[sx]tral|(?:magi|mini|code|dev|math)stral|pixtral|voxtral")

_ANYWHERE: Rules = {
    "call_ids": CallIds(re.compile(r"[A-Za-z0-9]{9}"), length=9),
    "needs_object_arguments": True,
    "rejects_lone_surrogates": True,
    "rejects_developer_role": True,
    "rejects_blank_answers": True,
    "takes_thinking_chunks": True,
    "tool_names": Names(re.compile(r"[^A-Za-z0-9_-]"), 64),
}
_AT_MISTRAL: Rules = {
    "system_messages": "after-user",
    "marks_prefill": True,
    "foreign_fields": frozenset(
        [
            "annotations",
            "audio",
            "extra_content",
            "function_call",
            "provider_specific_fields",
            "reasoning",
            "reasoning_content",
            "reasoning_details",
            "refusal",
            "thinking_blocks",
        ]
    ),
    "limits": Limits(images=8, image_bytes=14 * MB),
}
_IN_TEMPLATES: Rules = {
    "system_messages": "one",
    "starts_with_user": True,
    "alternates_roles": True,
    "replies_to_results": True,
}


def _rules(route: Route) -> Rules:
    # Ids at Mistral are such as `mistral-large-latest` and `codestral-2508`.
    # The weights that it publishes have dated names too, many of them with `instruct`.
    named = re.fullmatch(r"(?!.*-(?:instruct|base))[a-z0-9-]+-(latest|\d{4})", route.model_id)
    own_id = named and (named[1] == "latest" or not route.is_own_server)
    if route.host == "mistral" or (own_id and not route.host):
        return _ANYWHERE | _AT_MISTRAL
    if route.api == "bedrock-converse":
        # Bedrock takes its own ids too, and no text beside results.
        ids = CallIds(re.compile(r"[A-Za-z0-9]{9}|tooluse_[\w-]+", re.ASCII), True, 9)
        return _ANYWHERE | {"call_ids": ids, "replies_to_results": True}
    return _ANYWHERE | _IN_TEMPLATES if route.runs_template else _ANYWHERE


_COSTS = replace(
    UNKNOWN_MODEL,
    vocabulary=Estimate("mistral"),
    request=1,
    tools=12,
    tool=16,
    image=patched(1.02, 4096, side=16),
    markup=Markup("[INST] [/INST]</s>"),
)
_COSTS_WITH_SETTINGS = replace(_COSTS, request=12, tools=2)  # The model is told its effort.
# Models from before the Tekken tokenizer.
_BEFORE_TEKKEN = re.compile(
    r"mixtral|[-:]7b|codestral[-:](?:22b|2405)|large.*24(?:02|07|11)|-240[29]"
)


def family(model_id: str) -> Family:
    costs = _COSTS_WITH_SETTINGS if re.search(r"small|medium", model_id) else _COSTS
    if _BEFORE_TEKKEN.search(model_id):
        costs = replace(_COSTS, vocabulary=Estimate("mistral-1"))
    return Family("mistral", "openai-chat", costs, _rules)
