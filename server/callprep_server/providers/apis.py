"""What an API or a host demands, whatever the model. Sources: `docs/reference/providers.md`."""

import re
from collections import defaultdict

from callprep_server.providers.family import Rules
from callprep_server.pruning.profile import CallIds, Limits, Names

MB = 1024 * 1024
CONVERSE_DOCUMENTS = 5
# The ids of the calls that Anthropic's and OpenAI's own servers run.
_CLAUDES_CALLS = re.compile(r"(?:srv|mcp)toolu_")
_OPENAIS_CALLS = re.compile(r"(?:ws|fs|ci|ig|mcp|mcpr)_")
_EITHERS_CALLS = re.compile(f"{_CLAUDES_CALLS.pattern}|{_OPENAIS_CALLS.pattern}")

# An API with no row demands only what every provider does.
RULES: dict[str, Rules] = {
    # It has no hosted calls, so all are foreign.
    "openai-chat": {"foreign_hosted_calls": re.compile("")},
    "openai-responses": {
        "splits_steps": True,
        "takes_late_results": True,
        "pairs_reasoning_items": True,
        "foreign_hosted_calls": _CLAUDES_CALLS,
    },
    "anthropic": {
        "splits_steps": True,
        "answers_hosted_calls": True,
        "rejects_blank_text": True,
        "anchors_system_messages": True,
        "needs_object_arguments": True,
        "max_cache_markers": 4,
    },
    "gemini": {
        "splits_steps": True,
        "calls_follow_user": True,
        "joins_results": True,
        "foreign_hosted_calls": _EITHERS_CALLS,
    },
    "bedrock-converse": {
        "splits_steps": True,
        "alternates_roles": True,
        "starts_with_user": True,
        "rejects_blank_text": True,
        "rejects_empty_errors": True,
        "needs_object_arguments": True,
        "needs_declared_tools": True,
        "call_ids": CallIds(re.compile(r"[\w.:-]{1,64}", re.ASCII), unique=True),
        "max_cache_markers": 4,
        "tool_names": Names(re.compile(r"[^A-Za-z0-9_-]"), 64),
        "foreign_hosted_calls": _OPENAIS_CALLS,
        "checks_citations": True,
        "checks_image_labels": True,
        "names_documents": True,
        "limits": Limits(
            request_bytes=25 * MB, image_bytes=5 * MB, image_side=8000, documents=CONVERSE_DOCUMENTS
        ),
    },
}

_FOREIGN = frozenset(["reasoning_content", "reasoning_details", "thinking_blocks", "extra_content"])
# A host's rules outrank those of the API and of the family.
HOST_RULES: dict[str, Rules] = {
    "bedrock": {"needs_declared_tools": True},
    "cerebras": {"foreign_fields": _FOREIGN},
    "groq": {
        "foreign_fields": _FOREIGN,
        "limits": Limits(images=5, image_bytes=4 * MB),
    },
}

# The AI SDK's providers mend these things themselves, and the SDK refuses a late result.
_SDK_RULES: Rules = {
    "takes_late_results": False,
    "needs_declared_tools": False,
    "needs_signatures": False,
    "joins_results": False,
    "marks_prefill": False,
    "trims_prefill": False,
    "splits_long_steps": False,
}
SDK_RULES: dict[str, Rules] = defaultdict(lambda: _SDK_RULES)
SDK_RULES["gemini"] = {**_SDK_RULES, "system_messages": "first"}
SDK_RULES["bedrock-converse"] = {**SDK_RULES["gemini"], "alternates_roles": False}

# What to assume of an unknown model: only demands that are harmless where they do not hold.
UNKNOWN_MODEL_RULES: dict[str, Rules] = {
    "openai-chat": {"takes_thinking_chunks": True},
    "gemini": {"signs_steps": True},
    "bedrock-converse": {"starts_with_user": False},
}
# An unknown model is counted as the most expensive family of its API.
UNKNOWN_MODEL_COUNTS_AS = {"anthropic": "claude", "bedrock-converse": "claude", "gemini": "gemini"}
