"""What each provider demands of a history, as data. `docs/providers.md` gives the sources.

The wire API and the model's family each make demands, and a profile is the two together: Claude
behind an OpenAI-style endpoint is still Claude.
"""

from dataclasses import dataclass
from typing import Any

from callprep_server.families import Family


@dataclass(frozen=True, slots=True)
class Profile:
    """Demands beyond those of every provider: each call has its result, each result its call."""

    name: str
    splits_steps: bool = False  # One step's calls may lie in several adjacent assistant messages.
    takes_late_results: bool = False  # A result may come after the conversation has moved on.
    pairs_reasoning_items: bool = False  # Stored items and their reasoning need each other.
    answers_hosted_calls: bool = False  # A hosted call needs its result before the next user turn.
    rejects_blank_text: bool = False
    rejects_prefill: bool = False  # The history may not end on an assistant message.
    anchors_system_messages: bool = False  # They stand between a user and an assistant message.
    binds_thinking_to_prefix: bool = False
    max_cache_markers: int = 0  # 0: cache markers mean nothing to the provider.
    calls_follow_user: bool = False  # A step with calls follows a user message or results.
    signs_steps: bool = False  # A signed step of the current turn stays or goes whole.
    calls_need_reasoning: bool = False


APIS: dict[str, dict[str, Any]] = {
    "openai-chat": {},
    "openai-responses": {
        "splits_steps": True,
        "takes_late_results": True,
        "pairs_reasoning_items": True,
    },
    "anthropic": {
        "splits_steps": True,
        "answers_hosted_calls": True,
        "rejects_blank_text": True,
        "anchors_system_messages": True,
        "max_cache_markers": 4,
    },
    "gemini": {"splits_steps": True, "calls_follow_user": True},
}

_CLAUDE = {"rejects_blank_text": True, "max_cache_markers": 4}
_FAMILIES: dict[str, dict[str, Any]] = {
    "claude": _CLAUDE,
    "claude-4.6": {**_CLAUDE, "rejects_prefill": True},
    "claude-4.7": {**_CLAUDE, "rejects_prefill": True},
    "claude-5.5": {**_CLAUDE, "rejects_prefill": True, "binds_thinking_to_prefix": True},
    "gemini-1": {"calls_follow_user": True},
    "gemini-2.5": {"calls_follow_user": True},
    "gemini-3": {"calls_follow_user": True, "signs_steps": True},
    "deepseek": {"calls_need_reasoning": True},
}

# What to assume of an unknown model: only demands that are harmless where they do not hold.
_UNKNOWN_MODELS: dict[str, dict[str, Any]] = {"gemini": {"signs_steps": True}}


def profile_for(api: str, family: Family | None, **overrides: Any) -> Profile:
    """The demands of a model family behind an API."""
    if family is None:
        return Profile(api, **{**APIS[api], **_UNKNOWN_MODELS.get(api, {}), **overrides})
    demands = {**APIS[api], **_FAMILIES.get(family.name, {}), **overrides}
    return Profile(f"{api}/{family.name}", **demands)
