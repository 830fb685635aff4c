"""The settings that OpenAI's two APIs spell alike."""

from typing import Any

from callprep_server.formats.settings import schemas
from callprep_server.formats.settings.draft import (
    EFFORTS,
    Draft,
    Json,
    nearest_effort,
    present,
    same_name,
    snake_keys,
)
from callprep_server.providers.gpt import Gpt

_OPTIONS = same_name("user", "store", "metadata", "serviceTier", "promptCacheKey")
_OPTIONS |= same_name("promptCacheRetention", "safetyIdentifier")


def traits(draft: Draft) -> Gpt:
    """What the draft's model takes."""
    model = Gpt.of(draft.model)
    return model._replace(reasons=draft.options.pop("forceReasoning", model.reasons))


def effort(draft: Draft, offered: list[str]) -> Any:
    """The provider's own option, or else the nearest to `reasoning` that the model takes."""
    samples = any(draft.said(each) not in (None, 1) for each in ("/temperature", "/top_p"))
    if samples and "none" in offered and draft.settings.get("reasoning") != "none":
        draft.leave_out("cannot be combined with the request's sampling", "reasoning")
    asked = draft.settings.pop("reasoning", None)
    nearest = asked and nearest_effort(asked, offered or ("none", *EFFORTS))
    return draft.options.pop("reasoningEffort", nearest)


def sampling(draft: Draft, model: Gpt, effort: Any, effort_pointer: str) -> None:
    """Spell `temperature` and `topP`, which a model takes only while it does not reason."""
    effort = draft.said(effort_pointer) or effort
    if model.reasons and not (effort == "none" and "none" in model.efforts):
        draft.leave_out("is not taken while the model reasons", "temperature", "topP", "logprobs")
    conflicts = draft.unsaid(effort_pointer) if model.reasons else ()
    draft.move(draft.settings, same_name("temperature", "topP"), *conflicts)


def common_options(draft: Draft) -> None:
    """Spell the options that both APIs have. The alias's tools must be in already."""
    if not Gpt.of(draft.model).takes_cache_retention:
        draft.leave_out(
            "is not taken by this model; use promptCacheOptions", "promptCacheRetention"
        )
    draft.move(draft.options, _OPTIONS)
    draft.put("/prompt_cache_options", snake_keys(draft.options.pop("promptCacheOptions", None)))
    parallel = draft.options.pop("parallelToolCalls", None)
    draft.put("/parallel_tool_calls", parallel, only_with="/tools")


def json_schema(draft: Draft, format: Json) -> Json:
    """The description of an output that has a schema."""
    return present(
        {
            "name": format.get("name") or "response",
            "description": format.get("description"),
            "strict": draft.options.get("strictJsonSchema", True),
            "schema": schemas.for_openai(format["schema"]),
        }
    )


def function(tool: Json) -> Json:
    """The description of a function."""
    named = {key: tool.get(key) for key in ("name", "description", "strict")}
    return present(named) | {"parameters": schemas.for_openai(tool["inputSchema"])}
